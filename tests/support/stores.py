"""A store with one typed and one schemaless collection, written to without a server."""

import base64
import os

from app.commit_loop import CommitLoop
from app.metrics import Metrics
from app.service import eager
from schemas.geo import GEO
from storage.engine.catalog import codec_for, schema_bytes
from storage.write import batch
from storage.write.commands.collections import Create
from storage.write.commands.documents import Insert
from storage.write.commands.target import Target
from storage.write.limits import Limits
from storage.write.store import WritableStore

_METRICS = Metrics([], 1)
_METRICS.claim(0)

LIMITS = Limits()
SCHEMAS = {"geo": schema_bytes(GEO), "plain": b""}
TARGETS = {"geo": Target("geo", 1), "plain": Target("plain", 2)}


def create(folder, limits=LIMITS, **options):
    store = WritableStore(folder, limits, **options)
    run(store, *(Create(name, schema) for name, schema in SCHEMAS.items()))
    return store


def run(store, *commands, idempotency_key=None):
    """Commit commands as the writer does, and return their outcomes."""
    requests, results = [batch.WriteRequest(command, idempotency_key) for command in commands], []
    commit_loop = CommitLoop(store, _METRICS)
    while len(results) < len(requests):
        eager.run(commit_loop.commit(requests[len(results) :]), results.extend)
    return results


def encode(name, number, **fields):
    network = f"10.{number >> 8}.{number & 255}.0/24"
    return codec_for(SCHEMAS[name]).encode({"_id": network, "cidr": network, **fields})[1]


def insert(name, *numbers, **fields):
    return Insert(TARGETS[name], [encode(name, number, **fields) for number in numbers])


def incompressible(count, size):
    """Return documents whose field `s` takes about as much room on disk as it has characters."""
    return [{"s": base64.b85encode(os.urandom(size * 4 // 5)).decode()} for _ in range(count)]


def kill(store):
    """End a writer as `kill -9` would, with no last sync."""
    store.checkpointer.close()
    store.journal.close()
    store.environment.close()
