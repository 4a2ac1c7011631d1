"""This package holds the load tests and benchmarks, and the commands that run them.

They reach Lodestore only as a client does, over the network, so they import nothing from `app`,
`storage`, `schemas` or `native`. The one exception is `rivals.constant`.

Imports run one way, from the commands down through `crowd`, `command`, `reporting`, `workloads`,
`clients` and `harness`, then to `data` and `nats`, and last to `peer` and `tools`.

A *side* is one of the servers being compared: usually Lodestore, or the *peer*, which serves the
same HTTP routes from MongoDB. The sides take *turns*, so that only one works at a time, and each
timed turn is a *round*.
"""


class HarnessError(Exception):
    """A run cannot go on; the message is one sentence for the person who started it."""
