"""Projections, and the pipeline stages that make one document from another.

`parser` compiles a query's projection, and `reshape` compiles `$project`, `$set` and the like. This
folder may import `filter`, `expressions` and the shared modules of `query`.
"""
