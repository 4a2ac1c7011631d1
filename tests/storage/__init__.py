"""Tests of the storage engine, its query languages and its reads."""
