"""Choosing how to answer a query: the plans, those that could serve, and their costs."""
