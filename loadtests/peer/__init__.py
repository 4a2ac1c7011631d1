"""The MongoDB-backed service that Lodestore is measured against."""

DATABASE = "peer"
