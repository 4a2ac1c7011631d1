"""Compiling filters and sorts into the scans that the Rust kernels run over typed rows.

`vector.vectorise` is the way in. This folder may import `filter`, `geo`, the shared modules of
`query`, and `codec`.
"""
