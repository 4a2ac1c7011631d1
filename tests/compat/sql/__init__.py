"""The comparison of SQL with SQLite."""
