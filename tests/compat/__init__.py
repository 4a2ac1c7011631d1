"""Lodestore, judged by a real MongoDB. `docs/compatibility.md` says how to run and extend this."""
