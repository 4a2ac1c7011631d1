"""This package starts, loads, pauses and stops the servers that are compared.

It may import `data`, `nats`, `peer` and `tools`.
"""
