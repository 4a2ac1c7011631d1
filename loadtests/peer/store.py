"""The peer's geo collections in MongoDB.

Reads and inserts are sent as raw commands, which spares the driver's cursor and retry machinery.

A lookup is one `$in` on the primary key, naming the address's network at each prefix length in
use. It is right on nested networks, costs no more for a miss than for a hit, and needs no
secondary index to slow the writes. The lengths are kept in memory, so one process must do all
the writing.
"""

import socket
from typing import Any

from pymongo import ReplaceOne
from pymongo.collection import Collection

Document = dict[str, Any]

DUPLICATE_KEY = 11000


class Networks:
    def __init__(self, collection: Collection[Document]) -> None:
        self._collection = collection
        self._name = collection.name
        self._command = collection.database.command
        self._lengths: dict[int, set[int]] = {
            version: set(collection.distinct("cidr.bitmask", {"cidr.net_addr.version": version}))
            for version in (4, 6)
        }

    def get(self, id_: str) -> Document | None:
        return next(iter(self._find({"_id": id_})), None)

    def lookup(self, address: str) -> Document | None:
        """The longest network that holds the address. Raises OSError if it is not an address."""
        version, family = (6, socket.AF_INET6) if ":" in address else (4, socket.AF_INET)
        packed = socket.inet_pton(family, address)
        number, size = int.from_bytes(packed), len(packed)
        ids = []
        for length in tuple(self._lengths[version]):  # A copy: writer threads add to the set.
            host_bits = 8 * size - length
            base = (number >> host_bits << host_bits).to_bytes(size)
            ids.append(f"{socket.inet_ntop(family, base)}/{length}")
        holders = self._find({"_id": {"$in": ids}})
        return max(holders, key=lambda document: document["cidr"]["bitmask"], default=None)

    def count(self, filter_: Document) -> int:
        return self._collection.count_documents(filter_)

    def insert(self, document: Document) -> bool:
        """Store a document durably, or return False if its id is taken."""
        self._note_length(document)
        reply = self._command(
            {"insert": self._name, "documents": [document], "writeConcern": {"j": True}}
        )
        if reply["n"] and "writeConcernError" not in reply:
            return True
        if any(error["code"] == DUPLICATE_KEY for error in reply.get("writeErrors", ())):
            return False
        raise RuntimeError(f"MongoDB did not store {document['_id']}: {reply}")

    def upsert(self, documents: list[Document]) -> None:
        for document in documents:
            self._note_length(document)
        writes = [ReplaceOne({"_id": each["_id"]}, each, upsert=True) for each in documents]
        self._collection.bulk_write(writes, ordered=False)

    def _find(self, filter_: Document) -> list[Document]:
        # An address lies in at most 129 networks, so one batch holds them all.
        command = {"find": self._name, "filter": filter_, "batchSize": 129, "singleBatch": True}
        documents: list[Document] = self._command(command)["cursor"]["firstBatch"]
        return documents

    def _note_length(self, document: Document) -> None:
        cidr = document["cidr"]
        self._lengths[cidr["net_addr"]["version"]].add(cidr["bitmask"])
