"""Every acknowledged write survives kill -9. LODESTORE_KILL_ROUNDS sets how often that is tried."""

import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from ipaddress import IPv6Address

import httpx

from tests.support.answers import count, find, ok
from tests.support.server import wait_until

ROUNDS = int(os.environ.get("LODESTORE_KILL_ROUNDS", 3))
GEO, PLAIN = "/v1/collections/geo", "/v1/collections/plain"
WRITERS = 8
ARRAY = 5


def record(number):
    """Each has a symbol of its own, so that the symbol tables are at stake too."""
    return {
        "cidr": str(IPv6Address(1 << 100 | number)),
        "timestamp": number,
        "region": f"r{number}",
    }


def write_until_killed(client, numbers, acknowledged):
    """Write in turn a record and an array, and return the request that went unanswered."""
    for number in numbers:
        if number % 2:
            path, body = GEO, record(number)
        else:
            path, body = PLAIN, [{"timestamp": number}] * ARRAY
        request = {"url": f"{path}/documents", "json": body}
        request["headers"] = {"Idempotency-Key": str(number)}
        try:
            response = client.post(**request)
        except httpx.TransportError:
            return number, request
        if response.status_code == 503:  # The writer was killed a moment before this worker.
            return number, request
        acknowledged[number] = request, ok(response, 201)
    raise AssertionError


def check(client, acknowledged):
    records = {found["timestamp"]: found for found in find(client, GEO)}
    arrays = {}
    for found in find(client, PLAIN):
        arrays.setdefault(found["timestamp"], set()).add(found["_id"])
    for number, (_, answer) in acknowledged.items():
        assert records[number] == answer if number % 2 else arrays[number] == set(answer["ids"])
    assert all(len(ids) == ARRAY for ids in arrays.values())
    assert count(client, GEO) == count(client, GEO, {"timestamp": {"$gte": 0}}) == len(records)
    assert count(client, PLAIN) == ARRAY * len(arrays)


def test_acknowledged_writes_survive_kill_9(start):
    rng, numbers, acknowledged = random.Random(0), itertools.count(), {}
    server = start()
    for _ in range(ROUNDS):
        target = len(acknowledged) + rng.randrange(100, 300)
        with ThreadPoolExecutor(WRITERS) as pool:
            arguments = (write_until_killed, server.client, numbers, acknowledged)
            writers = [pool.submit(*arguments) for _ in range(WRITERS)]
            try:
                wait_until(lambda: len(acknowledged) >= target)  # noqa: B023
            finally:
                server.kill()
        server = start()
        check(server.client, acknowledged)
        request, answer = acknowledged[max(acknowledged)]
        assert ok(server.client.post(**request), 201) == answer
        # Whether or not these had been applied, their keys make a retry safe.
        for number, request in (writer.result() for writer in writers):
            acknowledged[number] = request, ok(server.client.post(**request), 201)
    check(server.client, acknowledged)
    print(f"{len(acknowledged)} acknowledged writes survived {ROUNDS} kills")
