"""Tests of the files around the code: the docs and the Docker files."""
