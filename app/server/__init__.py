"""The processes of a server. This is the only folder that puts the front ends together.

`supervisor` starts the others and replaces any that dies. A `worker` serves HTTP, the `wire` process
serves MongoDB's drivers, and the `writer` makes every change. It may import all of `app` but `cli`.
"""
