"""Geometry for geospatial queries.

`sphere` holds places and their distances, `geometry` reads places and shapes from values, and `regions`
holds the areas that a query can name. This folder may import the shared modules of `query`, but no
query language.
"""
