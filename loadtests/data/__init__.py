"""This package generates the records that the benchmarks load, and caches them as files.

Of the other parts of `loadtests`, it may import only `peer` and `tools`.
"""
