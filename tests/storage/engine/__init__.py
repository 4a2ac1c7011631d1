"""Tests of how documents, rows and indexes are stored and kept up to date."""
