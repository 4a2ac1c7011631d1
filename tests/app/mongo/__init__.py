"""Tests of MongoDB's wire protocol, through pymongo and through bare sockets."""
