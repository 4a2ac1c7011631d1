"""This module declares the data sets that workloads run on, and caches each one as files."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import bson
import orjson
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from loadtests.data import generated, geo, usertable
from loadtests.peer.records import geo_document

SMALLEST = 100


@dataclass(frozen=True)
class Dataset:
    collection: str
    full_size: int
    record: Callable[[int], dict[str, Any]]
    """This function returns the record with a given number, as a client sends it."""
    peer_document: Callable[[bytes], dict[str, Any]] = orjson.loads
    """This function turns a record's JSON into the document that the peer stores."""
    schema: str | dict[str, Any] | None = None
    indexes: tuple[dict[str, Any], ...] = ()
    """Each index is a body for `POST /indexes`, which is sent once the records are loaded."""
    transactional: bool = False
    """If true, MongoDB runs as a replica set of one, since it has no transactions otherwise."""

    def generate(self, scale: float, cache: Path) -> None:
        """Make the files ahead of the run that needs them."""
        self.ndjson(self.size(scale), cache)
        self.bson(self.size(scale), cache)

    def size(self, scale: float) -> int:
        return max(SMALLEST, round(self.full_size * scale))

    def ndjson(self, size: int, cache: Path) -> Path:
        """Return a file of the first `size` records, for Lodestore to import."""
        return self._cached(size, cache, "ndjson", self._line)

    def bson(self, size: int, cache: Path) -> Path:
        """Return a file of the first `size` records as the peer stores them in MongoDB."""
        return self._cached(
            size, cache, "bson", lambda number: bson.encode(self.peer_document(self._line(number)))
        )

    def mmdb(self, size: int, cache: Path) -> Path:
        """Return a MaxMind DB file of the first `size` records, each under its own network."""

        def write(path: Path) -> None:
            writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
            for number in range(size):  # A network comes before those that are nested in it.
                document = self.peer_document(self._line(number))
                writer.insert_network(IPSet([document["_id"]]), document)
            writer.to_db_file(str(path))

        return self._cached(size, cache, "mmdb", self._line, write)

    def _line(self, number: int) -> bytes:
        return orjson.dumps(self.record(number), option=orjson.OPT_APPEND_NEWLINE)

    def _cached(
        self,
        size: int,
        cache: Path,
        suffix: str,
        encode: Callable[[int], bytes],
        write: Callable[[Path], None] | None = None,
    ) -> Path:
        """Return a cached file. If it is missing, make it with `write`, or else with `encode`."""
        # The name holds a hash of the first records, so a changed generator gets a new file.
        digest = hashlib.sha256(b"".join(map(encode, range(SMALLEST)))).hexdigest()[:8]
        path = cache / f"{self.record.__name__}-{size}-{digest}.{suffix}"
        if not path.exists():
            cache.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{path.name}.{os.getpid()}.partial")
            if write:
                write(draft)
            else:
                with draft.open("wb") as file:
                    file.writelines(map(encode, range(size)))
            draft.replace(path)
        return path


def _index(**keys: int) -> dict[str, Any]:
    return {"keys": keys}


GEO = Dataset("geo", 1_000_000, geo.numbered_record, geo_document, schema="geo")
ANNOUNCED = Dataset("announced", geo.ANNOUNCEMENTS, geo.announcement, schema="asn")
CORRECTED = Dataset("corrected", 1_000, geo.correction, indexes=({"keys": {"net": "cidr"}},))
ORDERS = Dataset("orders", 1_000_000, generated.order)
CUSTOMERS = Dataset("customers", generated.CUSTOMERS, generated.customer_record)
ARTICLES = Dataset(
    "articles", 200_000, generated.article, indexes=({"keys": {"title": "text", "body": "text"}},)
)
WIDE = Dataset("wide", 10_000, generated.wide)
WIRE_WIDE = replace(WIDE, collection="wire_wide")
FILES = Dataset(
    "files",
    1_000_000,
    generated.file,
    indexes=(
        _index(server_id=1, deleted=1),
        _index(user_id=1, last_updated=1),
        _index(user_id=1, path=1),
    ),
)
# The warm-up brings the URIs to about 1.8 million, and the timed rounds bring them to 2 million.
URIS = Dataset(
    "uris",
    1_780_000,
    generated.uri,
    indexes=(
        _index(uri=1) | {"clustering": True},
        _index(name=1),
        _index(origin=1),
        _index(created=1),
    ),
)
FEW_URIS = replace(URIS, collection="few_uris", full_size=SMALLEST)
YCSB = Dataset("usertable", 1_000_000, usertable.ycsb_record)
ACCOUNTS = Dataset("accounts", 100_000, generated.account, transactional=True)
# Each order of the skewed queries has its own collection, so that it starts with no cached plans.
SKEW_A = Dataset("skew_a", 100_000, generated.skewed, indexes=(_index(a=1), _index(b=1)))
SKEW_B = replace(SKEW_A, collection="skew_b")
SCORES = Dataset(
    "scores", 500_000, generated.score, schema=generated.SCORE_SCHEMA, indexes=(_index(score=1),)
)
MANY_SCORES = replace(SCORES, collection="many_scores", full_size=5_000_000)
