"""A single node's tests and drivers, for use on a cluster."""

import inspect
from contextlib import ExitStack, contextmanager

from tests.app.mongo.driver import connect


def borrowed(*suites):
    """Return the tests of some modules that need only a client, each under a name of its own."""
    found = {}
    for suite in suites:
        topic = suite.__name__.rpartition(".")[2]
        for name, function in inspect.getmembers(suite, inspect.isfunction):
            needs = inspect.signature(function).parameters.keys()
            if name.startswith("test_") and "client" in needs and not needs & {"server", "start"}:
                found[f"{topic}_{name.removeprefix('test_')}"] = function
    return found


@contextmanager
def drivers_of(cluster):
    """Yield a driver for each node."""
    with ExitStack() as stack:
        yield [stack.enter_context(connect(node.mongo_url)) for node in cluster.nodes]
