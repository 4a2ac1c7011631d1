"""This folder holds the web console. Its scripts in `static` use only the public HTTP API."""
