"""The server of the tests that do not care how many there are. With SHARDED=1, it is three groups."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.support.server import Server

SHARDED = os.environ.get("SHARDED", "") not in ("", "0")


def serving(data, *flags, env=None, workers=2):
    return (
        sharded(data, *flags, env=env)
        if SHARDED
        else Server(data, *flags, env=env, workers=workers)
    )


@contextmanager
def sharded(data, *flags, env=None):
    """Yield a node of a cluster in which `sharding/sitecustomize.py` shards every new collection."""
    from tests.app.cluster.support.harness import Cluster

    flags = list(flags)
    if "--sync-ms" in flags:
        at = flags.index("--sync-ms")  # A cluster does not take it.
        del flags[at : at + 2]
    env = {"PYTHONPATH": str(Path(__file__).with_name("sharding"))} | (env or {})
    with Cluster(data, tolerate=0, nodes=1, flags=flags, env=env, groups=("a", "b")) as cluster:
        yield cluster.of("a")[0]
