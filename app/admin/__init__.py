"""The care of a data folder: its lock, backups, and the commands that run without a server.

It may import the loose modules of `app`, and none of its other folders.
"""
