"""Spreading requests over the nodes."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Barrier, Event

import httpx


def rotating(nodes):
    """Return a client that sends each request to the next node."""
    ports = itertools.cycle(node.port for node in nodes)

    def redirect(request):
        request.url = request.url.copy_with(port=next(ports))
        request.headers["Host"] = request.url.netloc.decode()

    hooks = {"request": [redirect]}
    return httpx.Client(base_url=nodes[0].url, timeout=60, trust_env=False, event_hooks=hooks)


def pairs(clients):
    """Return every two different clients, in both orders, since one node leads the others."""
    return list(itertools.permutations(clients, 2))


def race(clients, work):
    """Start `work(number, client)` for all at once, and return the results in order."""
    line = Barrier(len(clients))

    def run(number, client):
        line.wait()
        return work(number, client)

    with ThreadPoolExecutor(len(clients)) as pool:
        return list(pool.map(run, itertools.count(), clients))


@contextmanager
def meanwhile(clients, work):
    """Repeat `work(name, client)` on each client during a block. Yield the names that are done."""
    done, ending = [], Event()

    def repeat(number, client):
        for turn in itertools.count():
            work(name := f"{number}-{turn}", client)
            done.append(name)
            if ending.is_set():
                return

    with ThreadPoolExecutor(len(clients)) as pool:
        repeating = pool.map(repeat, itertools.count(), clients)
        try:
            yield done
        finally:
            ending.set()
        list(repeating)
