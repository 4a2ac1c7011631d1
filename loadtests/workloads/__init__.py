"""This package holds the benchmarks: `catalogue` lists them, and `trials` runs them.

It may import `clients`, `harness`, `data`, `nats`, `peer` and `tools`.
"""
