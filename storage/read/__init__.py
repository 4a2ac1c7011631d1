"""Answering queries from a snapshot.

| Module | Holds |
|---|---|
| `selection` | One query: it parses the filter, and has `planning/` choose a plan |
| `execution`, `sorting` | Running a plan, and putting its matches in order |
| `find`, `distinct`, `tail` | The answers that are built from a selection |
| `cursors` | The text that says where a page ended |
| `pipeline/`, `sql/`, `views` | Aggregation, and the SQL and the views that run as pipelines |
| `lookup` | Finding the record of an IP address |
| `changes`, `listening` | The change feed of one group, and of all that hold a collection |
| `searches` | Testing changed records against a transaction's searches |
| `description` | What a client is told about a collection |

This folder may import `engine`, `query` and `codec`, and never changes data.
"""
