"""Lodestore's tests, in folders that mirror the code that they test."""
