"""Spherical geometry for geospatial queries.

`sphere` holds places (a longitude and a latitude) and distances, and `regions` holds the areas that
a query can name. This folder may import the shared modules of `query`, but no query language.
"""
