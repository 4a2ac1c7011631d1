"""Tools that work on a whole data folder: the backup format and the consistency checker.

This folder may import all of `storage`.
"""
