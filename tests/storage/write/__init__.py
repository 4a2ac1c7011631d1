"""Commits, recovery and interactive transactions are tested here, with no server."""
