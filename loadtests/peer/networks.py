"""This module keeps the peer's geo collection in MongoDB.

A lookup is one `$in` on the primary key, naming the address's network at each prefix length in use.
That gives the right answer for nested networks, costs no more for a miss than for a hit, and needs
no secondary index, which would slow the writes. The lengths are kept in memory, so one process must
do all the writing.
"""

import socket

from pymongo import ReplaceOne
from pymongo.database import Database

from loadtests.peer.store import Document, Store


class Networks(Store):
    def __init__(self, database: Database[Document], name: str) -> None:
        super().__init__(database, name)
        self._lengths: dict[int, set[int]] = {4: set(), 6: set()}
        kinds = {"version": "$cidr.net_addr.version", "length": "$cidr.bitmask"}
        for group in self.aggregate([{"$group": {"_id": kinds}}]):
            self._lengths[group["_id"]["version"]].add(group["_id"]["length"])

    def lookup(self, address: str) -> Document | None:
        """Return the address's longest matching network. Raise OSError if it is not an address."""
        version, family = (6, socket.AF_INET6) if ":" in address else (4, socket.AF_INET)
        packed = socket.inet_pton(family, address)
        number, size = int.from_bytes(packed), len(packed)
        ids = []
        for length in tuple(self._lengths[version]):  # Writer threads add to the set, so copy it.
            host_bits = 8 * size - length
            base = (number >> host_bits << host_bits).to_bytes(size)
            ids.append(f"{socket.inet_ntop(family, base)}/{length}")
        holders = self.find({"filter": {"_id": {"$in": ids}}, "limit": len(ids)})
        return max(holders, key=lambda document: document["cidr"]["bitmask"], default=None)

    def insert(self, documents: list[Document]) -> None:
        self._note_lengths(documents)
        super().insert(documents)

    def upsert(self, documents: list[Document]) -> None:
        self._note_lengths(documents)
        writes = [ReplaceOne({"_id": each["_id"]}, each, upsert=True) for each in documents]
        self._collection.bulk_write(writes, ordered=False)

    def _note_lengths(self, documents: list[Document]) -> None:
        for document in documents:
            cidr = document["cidr"]
            self._lengths[cidr["net_addr"]["version"]].add(cidr["bitmask"])
