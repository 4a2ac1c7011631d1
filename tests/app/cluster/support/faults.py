"""Faults that last for a `with` block."""

from contextlib import contextmanager

import psutil


@contextmanager
def killed(cluster, *victims):
    for victim in victims:
        victim.kill()
    yield
    cluster.restore()


@contextmanager
def paused(victim):
    victim.pause()
    yield
    victim.resume()


@contextmanager
def lagging(node):
    """Pause only the process that applies the log, so that the node serves a copy that ages."""
    [writer] = map(psutil.Process, node.pids("writer"))
    writer.suspend()
    yield
    writer.resume()


def follower(cluster, dice):
    """Choose a node that forwards its writes."""
    leader = cluster.leading_node()
    return dice.choice([node for node in cluster.running if node is not leader])
