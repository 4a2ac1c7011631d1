"""Filters. `parser` makes a tree of `nodes`, and `matcher` compiles the tree into a test.

`bounds` and `cells` turn a filter into the ranges of an index. This folder may import `expressions`
and `geo`.
"""
