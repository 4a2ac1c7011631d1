"""This folder holds everything that is specific to NATS.

That is the connection, the stream that holds the log, and the configuration and removal of servers.
This folder imports nothing from the rest of `app`.
"""
