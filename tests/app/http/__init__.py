"""Tests of the HTTP API: its routes, errors, limits, access control and OpenAPI document."""
