"""This folder locks and backs up a data folder, and holds the commands that run without a server.

It may import the top-level modules of `app`, and none of its other folders.
"""
