"""Tests of the query languages: filters, expressions, projections, sorts and updates."""
