"""Lodestore, judged by a real MongoDB. `docs/mongodb/compatibility.md` explains these tests."""
