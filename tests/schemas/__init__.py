"""Tests of the field types, and of the keys that put values in order."""
