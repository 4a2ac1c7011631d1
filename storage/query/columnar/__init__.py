"""Filters and sorts as the kernels run them over the columns of typed rows.

`vector.vectorise` is the way in. This folder may import `filter` and `geo`.
"""
