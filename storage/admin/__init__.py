"""Tools that work on a whole data folder: the backup format, the checker and the migration.

This folder may import all of `storage`.
"""
