"""The types that every layer shares: errors, values and their order, fields and definitions.

`api/` holds the models of the HTTP API. Nothing here does I/O, or imports more than `native`.
"""
