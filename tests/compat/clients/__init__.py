"""Tests that Mongoose, mongosh and a program for pymongo 3 run unchanged on Lodestore."""
