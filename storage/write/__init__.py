"""Changing data.

A *command* says what a client wants. Executing it in a `WriteTransaction` produces *effects*, which
say exactly what changes, and an *outcome*, which is the answer. `batch` executes many commands
together, and `store` commits them.

This folder may import all of `storage` but `admin` and `shards`.
"""
