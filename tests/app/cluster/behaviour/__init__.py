"""Tests that each feature works in a cluster, whichever node a client asks."""
