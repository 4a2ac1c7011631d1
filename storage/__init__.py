"""The engine: synchronous, with no sockets and no web framework."""
