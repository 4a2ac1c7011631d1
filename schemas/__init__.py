"""The vocabulary: errors, values and their ordering, field types and definitions.

`api/` holds the models of the HTTP API. Nothing here does I/O, or imports more than `native`.
"""
