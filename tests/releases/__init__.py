"""Comparisons with released builds, whose programs must keep working. `make test-releases`."""
