"""This folder holds the server's processes. It is the only one that puts the front ends together.

The `supervisor` starts the other processes and replaces any that dies. A `worker` serves HTTP and,
through `wire`, MongoDB's drivers. The `writer` makes every change, and the `scrubber` verifies the
data. This folder may import all of `app` except `cli`.
"""
