"""This package turns the benchmarks' results into tables, JSON files and charts.

It may import `workloads`, `clients`, `harness`, `data`, `nats`, `peer` and `tools`.
"""
