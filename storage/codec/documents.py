"""Schemaless documents as bytes.

One byte names the encoding. A document of plain JSON values is kept as the JSON that a GET sends,
so that reading it parses nothing. Any other document is kept as BSON, which holds every type. In a
collection with compression, either may be wrapped in an LZ4 block.
"""

import math
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any

import orjson
from bson import Regex

from native import kernels
from native.kernels import body_json as to_json
from schemas import extjson
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.values import MAX_DEPTH, MAX_DOCUMENT_BYTES, Casts, Document, check_depth, new_id
from storage.codec.record import Record, id_key

__all__ = ["to_json"]

JSON = b"J"
BSON = b"B"

_EXACT_TYPES = orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATACLASS


class DocumentCodec:
    """Validates, encodes and decodes the documents of a collection that has no schema."""

    casts: Casts = MappingProxyType({})
    key = ""
    keyed = keyed_by_network = False

    def __init__(self, compress_from: int | None = None) -> None:
        self._compress_from = compress_from

    def encode(self, document: Any) -> tuple[Any, Record]:
        """Validate a document, and return its `_id` and its record."""
        id = take_id(document)
        if next(iter(document), None) != "_id":
            document = {"_id": id, **document}
        body = self._fitted(pack(document), document)
        return id, Record(id_key(id), body)

    def adopt(self, record: Record) -> Record:
        """Return this collection's record for a valid one that has no schema and no compression."""
        return Record(record.key, self._fitted(record.body, None))

    def splice(self, key: bytes, body: bytes, names: Iterable[str], changed: Document) -> Record:
        """Return the record of a body whose top-level fields `names` are as `changed` has them."""
        check_depth(changed)
        return Record(key, self._fitted(kernels.splice(body, [*names], pack(changed)), None))

    def _fitted(self, body: bytes, document: Document | None) -> bytes:
        """Check a body's size and, if it is given, its document's depth. Compress it if that is due."""
        if len(body) > MAX_DOCUMENT_BYTES + 1:
            detail = f"The document takes {len(body) - 1} bytes, and may take {MAX_DOCUMENT_BYTES}."
            raise Problem(Code.TOO_LARGE, detail)
        # Each level takes at least two bytes.
        if document and len(body) > 2 * MAX_DEPTH and _may_be_deep(body):
            check_depth(document)
        if self._compress_from is not None and len(body) > self._compress_from:
            return kernels.compress_body(body)
        return body

    def encode_all(self, batch: list[Document]) -> list[Record]:
        return [self.encode(document)[1] for document in batch]

    def decode(self, record: Record) -> Document:
        return unpack(record.body)

    def to_json(self, record: Record) -> bytes:
        return to_json(record.body)

    def cast_id(self, id: Any) -> Any:
        return id


def take_id(document: Any) -> Any:
    """Return the document's `_id`, or a new one."""
    if not isinstance(document, dict):
        detail = f"A document is a JSON object, and {extjson.show(document)} is not."
        raise Problem(Code.INVALID_DOCUMENT, detail)
    id = document["_id"] if "_id" in document else new_id()
    if isinstance(id, list | Regex) or (isinstance(id, dict) and any(n[:1] == "$" for n in id)):
        detail = f"_id cannot be {extjson.show(id)}: no array, regex or $-prefixed name is an id."
        raise Problem(Code.INVALID_DOCUMENT, detail, path="_id").numbered(Mongo.InvalidIdField)
    return id


def pack(document: Document) -> bytes:
    try:
        text = orjson.dumps(document, _untyped, _EXACT_TYPES)
    except TypeError:
        return _pack_bson(document)
    # orjson prints NaN as null, so a document with NaN or an infinity is stored as BSON. A field
    # name that holds NUL is invalid, and the BSON encoder is run below only to refuse it.
    # `find` is faster than `in`, which first raises and catches an error to rule out an integer.
    if text.find(b"null") >= 0 and not _finite(document):
        return _pack_bson(document)
    if text.find(b"\\") >= 0 and b"\\u0000" in text:
        _pack_bson(document)
    return JSON + text


def unpack(body: bytes) -> Document:
    document: Document = orjson.loads(body[1:]) if body[:1] == JSON else kernels.decode_body(body)
    return document


def dump_bson(document: Document) -> bytes:
    try:
        return kernels.dump_bson(document)
    except kernels.NulInName:
        raise Problem(Code.INVALID_DOCUMENT, "A field's name may not hold NUL.") from None


def _may_be_deep(body: bytes) -> bool:
    if body[:1] == BSON:  # Each nested object or array has the type byte 3 or 4.
        return body.count(3) + body.count(4) >= MAX_DEPTH
    hazards = kernels.json_hazards(body, MAX_DEPTH - 1)
    return hazards is not None and hazards[0]


def _pack_bson(document: Document) -> bytes:
    return BSON + dump_bson(document)


def _untyped(value: Any) -> Any:
    """Convert a typed collection's subclasses of `dict` and `str` to plain JSON values."""
    if isinstance(value, dict):
        return dict(value)
    if isinstance(value, str):
        return str(value)
    raise TypeError


def _finite(value: Document | list[Any]) -> bool:
    for child in value.values() if isinstance(value, dict) else value:
        if type(child) is float:
            if not math.isfinite(child):
                return False
        elif child and isinstance(child, (dict, list)) and not _finite(child):
            return False
    return True
