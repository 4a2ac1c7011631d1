"""Making access keys, and holding things open with one."""

import itertools
import time
from contextlib import ExitStack, contextmanager

import psutil

from tests.support.answers import head, ok, send

ADMIN = {"LODESTORE_ADMIN_KEY": "admin-secret"}
_numbers = itertools.count()


def make_key(client, role="read", collections=None, **others):
    body = {"name": f"k{next(_numbers)}", "role": role, "collections": collections, **others}
    return ok(client.post("/v1/keys", json=body), 201)


def login(key):
    return {"username": key["name"], "password": key["key"]}


@contextmanager
def feeds(servers, path, *headers, each=8):
    """Open feeds on each server, enough to reach all its workers, and give their sockets."""
    with ExitStack() as stack:
        opened = [
            stack.enter_context(send(server, head("GET", path, *headers)))
            for server in servers
            for _ in range(each)
        ]
        for feed in opened:
            assert feed.recv(1 << 16).startswith(b"HTTP/1.1 200")
        yield opened


def seconds_until_closed(sockets):
    started = time.monotonic()
    for opened in sockets:
        try:
            while opened.recv(1 << 16):
                pass
        except ConnectionResetError:
            pass
    return time.monotonic() - started


def connections_to(server):
    """Count this process's open connections to a server's MongoDB port."""
    port = int(server.mongo_url.rstrip("/").rpartition(":")[2].partition("/")[0])
    own = psutil.Process().net_connections()
    return sum(it.status == "ESTABLISHED" and it.raddr.port == port for it in own)
