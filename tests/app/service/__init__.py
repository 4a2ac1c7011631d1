"""Tests of exporting collections, through the route and through the command."""
