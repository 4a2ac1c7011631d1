"""Answering queries from a snapshot.

`selection` parses a filter, has `planning/` choose a plan, and has `execution` run it. `find`,
`distinct` and `pipeline/` build their answers from a selection. This folder may import `engine`,
`query` and `codec`, and never changes data.
"""
