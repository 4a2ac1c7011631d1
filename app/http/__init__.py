"""The HTTP front end: it translates requests, then calls the shared operations."""
