"""Whole-folder tools: the format of a backup, and the checker. They may import all of `storage`."""
