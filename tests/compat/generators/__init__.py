"""Generators of the requests on which Lodestore's answers are compared with MongoDB's."""
