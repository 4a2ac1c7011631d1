"""Tests of `app/exporting/`, and of the commands that write files."""
