"""The MongoDB-backed service that Lodestore is measured against."""

DATABASE = "peer"
SOLE_CLIENT = "Sole-Client"
"""A request header that promises that no other request will arrive before the answer."""
