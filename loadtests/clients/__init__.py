"""This package builds the benchmarks' HTTP requests and drivers' calls, and sends and times them.

It may import `harness`, `data`, `nats`, `peer` and `tools`.
"""
