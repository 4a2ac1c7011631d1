"""The data that workloads run on, generated once and kept as files."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bson
import orjson

from loadtests import geo
from loadtests.peer.records import geo_document

SMALLEST = 100


@dataclass(frozen=True)
class Dataset:
    collection: str
    full_size: int
    record: Callable[[int], dict[str, Any]]
    """The record with a given number, as a client sends it."""
    peer_document: Callable[[bytes], dict[str, Any]]
    """What the peer stores when it is sent a record."""

    def size(self, scale: float) -> int:
        return max(SMALLEST, round(self.full_size * scale))

    def ndjson(self, size: int, cache: Path) -> Path:
        """A file of the first `size` records, for Lodestore to import."""
        return self._cached(size, cache, "ndjson", self._line)

    def bson(self, size: int, cache: Path) -> Path:
        """A file of the same records as the peer stores them, to go straight into MongoDB."""
        return self._cached(
            size, cache, "bson", lambda number: bson.encode(self.peer_document(self._line(number)))
        )

    def _line(self, number: int) -> bytes:
        return orjson.dumps(self.record(number), option=orjson.OPT_APPEND_NEWLINE)

    def _cached(self, size: int, cache: Path, suffix: str, encode: Callable[[int], bytes]) -> Path:
        # Naming the file after its first records retires it when the generator changes.
        digest = hashlib.sha256(b"".join(map(encode, range(SMALLEST)))).hexdigest()[:8]
        path = cache / f"{self.collection}-{size}-{digest}.{suffix}"
        if not path.exists():
            _write_whole(path, map(encode, range(size)))
        return path


def _write_whole(path: Path, chunks: Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    with partial.open("wb") as file:
        file.writelines(chunks)
    partial.replace(path)


GEO = Dataset("geo", 1_000_000, geo.numbered_record, geo_document)
