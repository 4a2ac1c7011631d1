"""This folder holds the operations that every front end calls. The entry point is `core.Service`.

A read runs in the calling process, on a snapshot. A write is sent to the writer process over the
`channel`. This folder may import `cluster`, `admin`, `formats` and the top-level modules of `app`,
and never a front end.
"""
