"""This folder holds the server's processes. It is the only one that puts the front ends together.

The `supervisor` starts the other processes and replaces any that dies. A `worker` serves HTTP, the
`wire` process serves MongoDB's drivers, and the `writer` makes every change. This folder may import
all of `app` except `cli`.
"""
