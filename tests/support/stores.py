"""A store with one typed and one schemaless collection, written to without a server."""

from schemas.geo import GEO
from storage.engine.catalog import codec_for, schema_bytes
from storage.engine.store import Store
from storage.write import batch
from storage.write.commands.collections import Create
from storage.write.commands.documents import Insert
from storage.write.commands.target import Target
from storage.write.limits import Limits

LIMITS = Limits()
SCHEMAS = {"geo": schema_bytes(GEO), "plain": b""}
TARGETS = {"geo": Target("geo", 1), "plain": Target("plain", 2)}


def create(folder):
    store = Store.open_or_create(folder)
    run(store, *(Create(name, schema) for name, schema in SCHEMAS.items()))
    return store


def run(store, *commands, limits=LIMITS, idempotency_key=None):
    requests, results = [batch.WriteRequest(command, idempotency_key) for command in commands], []
    while len(results) < len(requests):
        results += batch.run(store, limits, requests[len(results) :])
    return results


def encode(name, number, **fields):
    network = f"10.{number >> 8}.{number & 255}.0/24"
    return codec_for(SCHEMAS[name]).encode({"_id": network, "cidr": network, **fields})[1]


def insert(name, *numbers, **fields):
    return Insert(TARGETS[name], [encode(name, number, **fields) for number in numbers])
