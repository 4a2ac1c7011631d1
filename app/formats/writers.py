"""This module writes the file formats that a collection can be exported in."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from app.formats.cells import cell_text, guarded, is_version
from app.formats.networks.geofeed import REGION_CODE
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import Cidr, Document

#: In an export of networks, each document has its network in this field.
NETWORK_FIELD = "cidr"


class Writer:
    """Writes documents as NDJSON. The subclasses write the other formats."""

    head = tail = b""

    def rows(self, documents: list[Document]) -> bytes:
        return b"".join(self.encode(document) + b"\n" for document in documents)

    def encode(self, document: Document) -> bytes:
        return extjson.dumps_exact(document)


class JsonArray(Writer):
    head, tail = b"[", b"\n]\n"
    _separator = b"\n"

    def rows(self, documents: list[Document]) -> bytes:
        parts: list[bytes] = []
        for document in documents:
            parts += self._separator, self.encode(document)
            self._separator = b",\n"
        return b"".join(parts)


class Csv(Writer):
    def __init__(self, columns: Sequence[str], versions: Iterable[str] = ()) -> None:
        """`versions` names the columns that hold a version, which is written as "1.2.3"."""
        self._columns = columns
        self._versions = frozenset(versions)
        self.head = _lines([map(guarded, columns)]) if columns else b""

    def rows(self, documents: list[Document]) -> bytes:
        return _lines(map(self._row, documents))

    def _row(self, document: Document) -> list[str]:
        cells = dict(cells_of(document, self._versions))
        row = [cell_text(cells.pop(name, None)) for name in self._columns]
        if cells:
            raise Problem(
                Code.COLLECTION_CHANGED, "A document gained a field after the header was sent."
            )
        return row


class Geofeed(Writer):
    FIELDS = NETWORK_FIELD, "country_code", "region", "nearest_city", "postal_code"

    def rows(self, documents: list[Document]) -> bytes:
        # A geofeed's row must stay on one line, and an unquoted # would begin a comment.
        return b"".join(
            _lines([row], quote_all="#" in "".join(row)) for row in map(self._row, documents)
        )

    def _row(self, document: Document) -> list[str]:
        row = [" ".join(cell_text(document.get(name)).splitlines()) for name in self.FIELDS]
        # RFC 8805 allows a region's code, but not its name.
        row[2] = row[2].upper() if REGION_CODE.fullmatch(row[2]) else ""
        return row


def cells_of(
    document: Document, versions: frozenset[str], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and the value of each of a document's cells."""
    for name, value in document.items():
        if prefix + name in versions and is_version(value):
            yield prefix + name, value
        elif isinstance(value, dict) and type(value) is not Cidr:
            yield from cells_of(value, versions, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def _lines(rows: Iterable[Iterable[str]], quote_all: bool = False) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL).writerows(rows)
    return text.getvalue().encode()
