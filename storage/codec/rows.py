"""Typed records as rows: pydantic validates, `struct` packs.

A row's scalars are packed and unpacked by one `struct` call, as a flat list. Each field owns a run
of that list, which a table built once per schema describes.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from bson.datetime_ms import DatetimeMS
from pydantic import BaseModel, ValidationError

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.fields import AnyField, ObjectField, Schema
from schemas.networks import returned_form, returned_text
from schemas.operands import casts_of
from schemas.ordering import NETWORK_TEXT, order_key
from schemas.records import record_model
from schemas.validation import as_problem
from schemas.values import CidrText, Document, Point, VersionText
from storage.codec import documents
from storage.codec.layout import CHECKSUM_BYTES, REVISION_BYTES, Layout
from storage.codec.record import Record, id_key

SymbolText = Callable[[int], str]


class _Step(NamedTuple):
    name: str
    type: str
    at: int  # Where its scalars start in the flat list.
    bit: int  # Its own presence bit, as a mask; 0 if it is required.
    children: "list[_Step]"


class RowCodec:
    def __init__(self, schema: Schema) -> None:
        self.layout = layout = Layout(schema)
        self.model = record_model(schema.fields)
        self.casts = casts_of(schema)
        self.symbol_offsets = [
            member.offset - REVISION_BYTES
            for member in layout.members.values()
            if member.field.type == "symbol"
        ]
        self._validate = self.model.__pydantic_validator__.validate_python
        scalars = list(_scalars(layout.structure, 0))[1:-1]
        self._struct = struct.Struct(_format(scalars))
        self._blank = self._struct.unpack(bytes(self._struct.size))
        self._present_bytes = layout.size - layout.present_offset - CHECKSUM_BYTES
        starts = {offset: at for at, (offset, _) in enumerate(scalars)}
        self._steps = self._plan(schema.fields, "", starts)
        self._key = next((step for step in self._steps if step.name == schema.key), None)
        self.keyed = self._key is not None
        self.keyed_by_network = self._key is not None and self._key.type == "cidr"

    def encode(self, document: Any) -> tuple[Any, Record]:
        """Validate a document, and return its `_id` and its record."""
        fields = document
        if isinstance(document, dict) and "_id" in document:
            fields = {name: value for name, value in document.items() if name != "_id"}
        try:
            record = self._validate(fields)
        except ValidationError as error:
            raise as_problem(error, Code.INVALID_DOCUMENT) from None
        flat = list(self._blank)
        symbols: list[str] = []
        flat[-1] = _write(self._steps, record, flat, symbols).to_bytes(
            self._present_bytes, "little"
        )
        body = self._struct.pack(*flat)
        if self._key is None:
            id = documents.take_id(document)
            return id, Record(id_key(id), body, symbols, documents.pack({"_id": id}))
        found: Document = {}
        _read([self._key], flat, 0, ["", *symbols].__getitem__, found)
        id = self._id(found)
        if self.keyed_by_network:  # The parts are at hand, which saves parsing the text.
            address, prefix, version = flat[self._key.at : self._key.at + 3]
            key = b"%b%c%b%c" % (NETWORK_TEXT, version, address[12 * (version == 4) :], prefix)
        else:
            key = id_key(id)
        if fields is not document and order_key(self.cast_id(document["_id"])) != key:
            given, right = extjson.show(document["_id"]), extjson.show(id)
            detail = f"_id cannot be {given}: it is made from {self._key.name}, so it is {right}."
            raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
        return id, Record(key, body, symbols)

    def decode(self, record: Record) -> Document:
        return self.decode_row(record.body, 0, ["", *record.symbols].__getitem__, record.id)

    def to_json(self, record: Record) -> bytes:
        return extjson.dumps(self.decode(record))

    def decode_row(self, data: bytes, start: int, symbol: SymbolText, id: bytes = b"") -> Document:
        """Return the document whose fields begin at `start`: just past a stored row's revision."""
        flat = self._struct.unpack_from(data, start)
        document: Document = {"_id": None}
        _read(self._steps, flat, int.from_bytes(flat[-1], "little"), symbol, document)
        document["_id"] = documents.unpack(id)["_id"] if id else self._id(document)
        return document

    def cast_id(self, id: Any) -> Any:
        return self.casts["_id"](id) if "_id" in self.casts else id

    def _id(self, document: Document) -> Any:
        if self._key is None:
            return None
        value = document[self._key.name]
        if self._key.type == "cidr":
            return CidrText(returned_text(value))
        if self._key.type == "version":
            return VersionText("{major}.{minor}.{patch}".format_map(value))
        return value

    def _plan(
        self, fields: dict[str, AnyField], prefix: str, starts: dict[int, int]
    ) -> list[_Step]:
        steps = []
        for name, field in fields.items():
            member = self.layout.members[prefix + name]
            bit = 1 << member.bit if field.optional and member.bit is not None else 0
            inner = field.fields if isinstance(field, ObjectField) else {}
            kind = field.type if field.type in _COMPOSITE else "scalar"
            children = self._plan(inner, f"{prefix}{name}.", starts)
            steps.append(_Step(name, kind, starts[member.offset], bit, children))
        return steps


_COMPOSITE = ("object", "string", "symbol", "date", "point", "cidr", "version")


def _write(steps: list[_Step], record: BaseModel, flat: list[Any], symbols: list[str]) -> int:
    """Put a valid record's values into the flat list, and return its presence bits."""
    present = 0
    for (_, kind, at, bit, children), value in zip(steps, record.__dict__.values(), strict=True):
        if value is None:
            continue
        present |= bit
        if type(value) is tuple:
            flat[at : at + len(value)] = value
        elif kind == "symbol":
            symbols.append(value)
            flat[at] = len(symbols)
        elif kind == "string":
            flat[at : at + 2] = value, len(value)
        elif kind == "object":
            present |= _write(children, value, flat, symbols)
        else:
            flat[at] = value
    return present


def _read(
    steps: list[_Step], flat: Sequence[Any], present: int, symbol: SymbolText, into: Document
) -> None:
    for name, kind, at, bit, children in steps:
        if bit and not present & bit:
            continue
        if kind == "scalar":
            into[name] = flat[at]
        elif kind == "symbol":
            into[name] = symbol(flat[at])
        elif kind == "string":
            into[name] = flat[at][: flat[at + 1]].decode()
        elif kind == "version":
            into[name] = {"major": flat[at], "minor": flat[at + 1], "patch": flat[at + 2]}
        elif kind == "point":
            into[name] = Point(lat=flat[at], lon=flat[at + 1])
        elif kind == "cidr":
            into[name] = returned_form(flat[at], flat[at + 1], flat[at + 2])
        elif kind == "date":
            into[name] = DatetimeMS(flat[at])
        else:
            into[name] = {}
            _read(children, flat, present, symbol, into[name])


def _scalars(ctype: Any, offset: int) -> Iterator[tuple[int, str]]:
    """Yield the offset and `struct` code of everything in a C type; a byte array is one thing."""
    if issubclass(ctype, ctypes.Structure):
        for name, member, *_ in ctype._fields_:
            yield from _scalars(member, offset + getattr(ctype, name).offset)
    elif issubclass(ctype, ctypes.Array):
        yield offset, f"{ctypes.sizeof(ctype)}s"
    else:  # C's long is 64 bits here, and `struct`'s portable one is not.
        yield offset, ctype._type_.replace("l", "q")


def _format(scalars: list[tuple[int, str]]) -> str:
    parts, end = ["<"], REVISION_BYTES
    for offset, code in scalars:
        parts.append(f"{offset - end}x{code}")
        end = offset + struct.calcsize("<" + code)
    return "".join(parts)
