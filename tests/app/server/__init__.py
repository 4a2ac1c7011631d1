"""Tests of the server's processes, settings, metrics and logs, and of surviving crashes."""
