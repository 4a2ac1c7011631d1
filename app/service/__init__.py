"""The operations that every front end calls. `core.Service` is the way in.

A read runs here, on a snapshot. A write is sent to the writer process over the `channel`. This folder
may import `cluster` and `formats`, and never a front end.
"""
