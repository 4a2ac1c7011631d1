"""Tests of importing files, through the route and through the command."""
