"""Writes that are many times the size of a NATS message."""

import hashlib
import random

import pytest

from tests.support.answers import count, ok, refused

pytestmark = pytest.mark.cluster


def text(size):
    """Random, so that no compression makes it small."""
    return random.Random(size).randbytes(size // 2).hex()


def digest(content):
    return hashlib.sha256(content).hexdigest()


def test_a_document_of_32_mib(clients, follower, docs):
    path, body = f"{docs}/documents/big", f'{{"_id":"big","t":"{text((32 << 20) - 64)}"}}'.encode()
    # The answer holds the document too, so it travels both ways.
    assert digest(follower.put(path, content=body).content) == digest(body)
    assert [digest(client.get(path).content) for client in clients] == [digest(body)] * 3
    refused(follower.put(path, json={"t": "x" * (32 << 20)}), 413, "too_large")
    ok(follower.delete(docs), 204)


def test_an_array_of_60_mib_is_all_or_nothing(clients, follower, docs):
    documents = [{"_id": n, "t": text((1 << 20) + 2 * n)} for n in range(60)]
    ok(clients[0].post(f"{docs}/documents", json={"_id": 59}), 201)
    refused(follower.post(f"{docs}/documents", json=documents), 409, "duplicate_key")
    assert [count(client, docs) for client in clients] == [1] * 3
    ok(clients[0].delete(f"{docs}/documents/59"), 204)
    assert ok(follower.post(f"{docs}/documents", json=documents), 201)["inserted"] == 60
    for client in clients:
        assert count(client, docs) == 60
        assert all(ok(client.get(f"{docs}/documents/{n}")) == documents[n] for n in (0, 31, 59))
    ok(follower.delete(docs), 204)
