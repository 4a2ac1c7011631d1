"""MongoDB's update language, as functions of one document.

| Module | Holds |
|---|---|
| `update` | `Update`: operators, a replacement or a pipeline |
| `operators` | The table of operators, and the parser that reads it |
| `fields`, `arrays` | What each operator does to one value |
| `context` | What an operator is given, and what it may raise |
| `tree` | An update's paths as a tree, and its walk through a document |
| `slots` | Reading and writing one part of a path |
| `changes` | Which paths an update has changed |
| `array_filters` | The tests that `$[name]` stands for |
| `seed` | The document that an upsert starts from |
| `merge` | JSON merge patch |

This folder may import `projection`, `filter`, `expressions` and the shared modules of `query`.
"""

from storage.query.update.update import Update, has_operators, parse_update

__all__ = ["Update", "has_operators", "parse_update"]
