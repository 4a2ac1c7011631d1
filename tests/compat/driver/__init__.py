"""pymongo's own tests, run unchanged on Lodestore."""
