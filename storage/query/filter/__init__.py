"""Filters. `parser` makes a tree of `nodes`, and `matcher` compiles the tree into a test.

`bounds`, `cells` and `wildcards` turn a filter into the ranges of an index. `places` parses geospatial
operands, `json_schema` compiles `$jsonSchema`, and `position` finds the array element that `$` stands
for. This folder may import `expressions`, `geo` and the shared modules of `query`.
"""
