"""Filters. `parser` makes a tree of `nodes`, and `matcher` compiles the tree into a test.

`bounds` and `cells` turn a filter into the ranges of an index, `places` parses geospatial operands,
and `position` finds the array element that `$` stands for. This folder may import `expressions`,
`geo` and the shared modules of `query`.
"""
