"""Load tests and benchmarks. They reach Lodestore only as a client does, over the network."""


class HarnessError(Exception):
    """A run cannot go on; the message is one sentence for the person who started it."""
