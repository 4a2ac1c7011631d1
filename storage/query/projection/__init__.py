"""Projections, and the pipeline stages that make one document from another.

This folder may import `filter` and `expressions`.
"""
