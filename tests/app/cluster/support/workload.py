"""Clients that keep working on every node of a cluster while it is made to fail.

LODESTORE_SEED asks for other choices.
"""

import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx

from tests.app.cluster.support.harness import PATIENCE
from tests.support.answers import refused
from tests.support.server import wait_until

SEED = int(os.environ.get("LODESTORE_SEED") or 0)
#: Shorter than an election, so that requests do run out of time.
IMPATIENT = ("--quorum-seconds", 2)


class Unapplied(Exception):
    """The request is known to have changed nothing."""


class Unknown(Exception):
    """The request may have been applied, or may be yet."""


def attempt(client, method, path, **request):
    """Make a request once, and return any answer that settles it."""
    try:
        response = client.request(method, path, timeout=4, **request)
    except (httpx.ConnectError, httpx.ConnectTimeout):
        raise Unapplied from None
    except httpx.TransportError:
        raise Unknown from None
    if response.status_code != 503:
        return response
    code = response.json()["code"]
    refused(response, 503, code)
    raise Unknown if code == "outcome_unknown" else Unapplied


def insist(client, method, path, **request):
    """Repeat a request, which must be safe to repeat, until it is settled."""

    def settled():
        try:
            return attempt(client, method, path, **request)
        except (Unapplied, Unknown):
            return None

    return wait_until(settled, PATIENCE)


def create(node, name, documents=(), **definition):
    """Create a collection, and return its path."""
    path = f"/v1/collections/{name}"
    assert insist(node.client, "PUT", path, json=definition).is_success
    if documents:
        request = {"json": documents, "headers": {"Idempotency-Key": f"fill-{name}"}}
        assert insist(node.client, "POST", f"{path}/documents", **request).is_success
    return path


class Workload:
    """Runs each of `steps()` over and over, on a thread of its own, during a `with` block."""

    #: A client rests for up to this long between its steps.
    rest_seconds = 0.03

    def __init__(self, cluster):
        self.cluster = cluster
        #: How many writes each node has acknowledged.
        self.written = Counter()
        self._stopping = threading.Event()

    def __enter__(self):
        jobs = [(node, step) for node in self.cluster.nodes for step in self.steps()]
        self._pool = ThreadPoolExecutor(len(jobs))
        self._working = [self._pool.submit(self._repeat, n, *job) for n, job in enumerate(jobs)]
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._pool.shutdown()
        for work in self._working:
            work.result()

    def _repeat(self, number, node, step):
        dice = random.Random(f"{SEED} {number}")
        with node.connect(node.env.get("LODESTORE_ADMIN_KEY")) as client:
            while not self._stopping.wait(dice.uniform(0, self.rest_seconds)):
                try:
                    step(number, node, client, dice)
                except (Unapplied, Unknown):
                    self._stopping.wait(0.2)

    def advance(self, writes=10, on=None):
        """Wait until each of some nodes, or else any of them, has acknowledged more writes."""
        before = self.written.copy()

        def advanced():
            for work in self._working:
                if work.done():
                    work.result()
            since = self.written.copy() - before
            return all(since[node] >= writes for node in on) if on else since.total() >= writes

        wait_until(advanced, PATIENCE)

    def endure(self, fault):
        """Require writes to be acknowledged during a fault, and by every node after it."""
        with fault:
            self.advance(30)
        self.advance(on=self.cluster.nodes)
