"""All that is particular to NATS: the connection, the stream, and the servers' configuration.

It imports nothing else from `app`.
"""
