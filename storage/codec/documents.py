"""Schemaless documents as bytes.

One byte names the encoding. A document of plain JSON values is kept as the JSON that a GET sends,
so that reading it parses nothing. Any other document is kept as BSON, which holds every type. In a
collection with compression, either may be wrapped in an LZ4 block.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from types import MappingProxyType
from typing import Any, TypedDict

import bson
import lz4.block
import msgspec
import orjson
from bson import CodecOptions, Regex
from bson.codec_options import DatetimeConversion, TypeDecoder, TypeRegistry
from bson.errors import BSONError
from bson.raw_bson import RawBSONDocument

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.values import (
    MAX_DEPTH,
    MAX_DOCUMENT_BYTES,
    Casts,
    Document,
    JavaScript,
    check_depth,
    new_id,
)
from storage.codec.record import Record, id_key

JSON = b"J"
BSON = b"B"
LZ4 = b"Z"

#: This text appears in the error raised when BSON has a type that no document can hold.
UNSUPPORTED_TYPE = "A BSON type that MongoDB has deprecated is not supported"


class _CodeDecoder(TypeDecoder):
    bson_type = bson.Code

    def transform_bson(self, value: bson.Code) -> JavaScript:
        if value.scope is not None:
            raise BSONError(f"{UNSUPPORTED_TYPE}: code with scope.")
        return JavaScript(str(value))


class _PointerDecoder(TypeDecoder):
    bson_type = bson.DBRef

    def transform_bson(self, value: bson.DBRef) -> None:
        raise BSONError(f"{UNSUPPORTED_TYPE}: DBPointer.")


_OPTIONS: CodecOptions[Document] = CodecOptions(
    datetime_conversion=DatetimeConversion.DATETIME_MS,
    type_registry=TypeRegistry(
        [_CodeDecoder(), _PointerDecoder()], fallback_encoder=lambda code: bson.Code(code.source)
    ),
)
_RAW_OPTIONS = _OPTIONS.with_options(document_class=RawBSONDocument)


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
        body = pack(document)
        if len(body) > MAX_DOCUMENT_BYTES + 1:
            detail = f"The document takes {len(body) - 1} bytes, and may take {MAX_DOCUMENT_BYTES}."
            raise Problem(Code.TOO_LARGE, detail)
        if body[:1] == BSON or body.count(b"{") + body.count(b"[") > MAX_DEPTH:
            check_depth(document)
        if self._compress_from is not None and len(body) > self._compress_from:
            body = min(body, LZ4 + lz4.block.compress(body), key=len)
        return id, Record(id_key(id), body)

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
        raise Problem(Code.INVALID_DOCUMENT, detail, path="_id").because(cause="id")
    return id


def pack(document: Document) -> bytes:
    try:
        text = orjson.dumps(
            document, _untyped, orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATACLASS
        )
    except TypeError:
        return _pack_bson(document)
    # orjson prints NaN as null, so a document with NaN or an infinity is stored as BSON. A field
    # name that holds NUL is invalid, and the BSON encoder is run below only to refuse it.
    if b"null" in text and not _finite(document):
        return _pack_bson(document)
    if b"\\u0000" in text:
        _pack_bson(document)
    return JSON + text


def unpack(body: bytes) -> Document:
    body = _expanded(body)
    if body[:1] == JSON:
        document: Document = orjson.loads(body[1:])
        return document
    [document] = load_bson(body[1:])
    return document


def load_bson(data: bytes) -> list[Document]:
    """Return the documents that lie end to end in `data`."""
    if b"$ref\0" in data:  # bson would turn a {"$ref", "$id"} object into a class of its own.
        return [_plain(raw) for raw in bson.decode_all(data, _RAW_OPTIONS)]
    return bson.decode_all(data, _OPTIONS)


def dump_bson(document: Document) -> bytes:
    try:
        return bson.encode(document, codec_options=_OPTIONS)
    except BSONError:
        raise Problem(Code.INVALID_DOCUMENT, "A field's name may not hold NUL.") from None


@lru_cache(maxsize=1024)
def json_parser(paths: frozenset[str] | None) -> Callable[[memoryview], Document]:
    """Return a JSON parser that may skip the fields outside `paths`. None keeps every field.

    Skipping over a field is several times faster than building its value.
    """
    # msgspec can overlook a TypedDict's field whose name is not ASCII.
    if paths is None or not all(map(str.isascii, paths)):
        return orjson.loads
    names = {path.partition(".")[0]: Any for path in paths}
    return msgspec.json.Decoder(TypedDict("Fields", names, total=False)).decode  # type: ignore[operator]


def to_json(body: bytes) -> bytes:
    if body[:1] == JSON:
        return body[1:]
    return to_json(_expanded(body)) if body[:1] == LZ4 else extjson.dumps(unpack(body))


def _expanded(body: bytes) -> bytes:
    return lz4.block.decompress(body[1:]) if body[:1] == LZ4 else body


def _pack_bson(document: Document) -> bytes:
    check_depth(document, MAX_DEPTH + 20)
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


def _plain(value: Any) -> Any:
    if type(value) in (dict, RawBSONDocument):
        return {name: _plain(child) for name, child in value.items()}
    return [_plain(child) for child in value] if type(value) is list else value
