"""Typed records as rows: pydantic validates, and a kernel packs and unpacks."""

import ctypes
from contextlib import suppress
from itertools import repeat
from operator import contains
from typing import Any, NamedTuple

from pydantic import ValidationError

from native.kernels import Network, RowFormat
from schemas import extjson
from schemas.errors import Code, Problem
from schemas.fields import AnyField, ArrayField, ObjectField, Schema, StringField
from schemas.operands import casts_of
from schemas.ordering import order_key
from schemas.records import record_validator
from schemas.validation import as_problem
from schemas.values import CidrText, Document, VersionText
from storage.codec import documents
from storage.codec.layout import Layout, StructMember
from storage.codec.record import Record, id_key


class RowCodec:
    """Validates, encodes and decodes the fixed-size rows of a typed collection."""

    def __init__(self, schema: Schema) -> None:
        self.layout = layout = Layout(schema)
        self._validate = record_validator(schema).validate_python
        self.casts = casts_of(schema)
        self.key = schema.key or ""
        self.keyed = schema.key is not None
        self.keyed_by_network = self.keyed and schema.fields[self.key].type == "cidr"
        key = list(schema.fields).index(self.key) if self.keyed else None
        self.format = RowFormat(_plans(layout, schema.fields, ""), key, layout.size, Record)

    def encode(self, document: Any) -> tuple[Any, Record]:
        """Validate a document, and return its `_id` and its record."""
        try:
            valid = self._validate(document)
        except ValidationError as error:
            raise as_problem(error, Code.INVALID_DOCUMENT) from None
        record: Record = self.format.pack(valid)
        if not self.keyed:
            id = documents.take_id(document)
            record.key, record.id = id_key(id), documents.pack({"_id": id})
            return id, record
        id = valid[self.key]
        if type(id) is Network:
            id = CidrText(id)
        else:
            id = VersionText("{}.{}.{}".format(*id)) if type(id) is tuple else id
            record.key = id_key(id)
        if "_id" in document and order_key(self.cast_id(document["_id"])) != record.key:
            given, right = extjson.show(document["_id"]), extjson.show(id)
            detail = f"_id cannot be {given}: it is made from {self.key}, so it is {right}."
            raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
        return id, record

    def adopt(self, record: Record) -> Record:
        """Return this collection's record for a valid one that has no schema and no compression."""
        return self.encode(documents.unpack(record.body))[1]

    def encode_all(self, batch: list[Document]) -> list[Record]:
        if self.keyed_by_network and not any(map(contains, batch, repeat("_id"))):
            with suppress(ValidationError):  # `encode`, below, reports the error.
                return list(map(self.format.pack, map(self._validate, batch)))
        return [self.encode(document)[1] for document in batch]

    def decode(self, record: Record) -> Document:
        return self.format.decode(record.body, record.symbols, record.id)

    def to_json(self, record: Record) -> bytes:
        return self.format.json(record.body, record.symbols, record.id)

    def cast_id(self, id: Any) -> Any:
        return self.casts["_id"](id) if "_id" in self.casts else id


class _FieldPlan(NamedTuple):
    """A field as the kernel needs to know it. `native/kernels.pyi` explains the members."""

    name: str
    type: str
    offset: int
    bit: int | None
    room: tuple[int, int, int] | None
    fields: "list[_FieldPlan]"


def _plans(layout: Layout, fields: dict[str, AnyField], prefix: str) -> list[_FieldPlan]:
    return [_plan(layout, prefix + name, layout.members[prefix + name]) for name in fields]


def _plan(layout: Layout, path: str, member: StructMember) -> _FieldPlan:
    field, room, inner = member.field, None, []
    if isinstance(field, StringField):
        room = field.max_bytes, member.ctype.length.offset, member.ctype.length.size
    elif isinstance(field, ArrayField):
        room = field.max_items, member.ctype.length.offset, ctypes.sizeof(member.item(0).ctype)
        inner = [_plan(layout, "", member.item(0))]
    elif isinstance(field, ObjectField):
        inner = _plans(layout, field.fields, f"{path}.")
    bit = layout.place_of_bit(member) if field.optional else None
    return _FieldPlan(path.rpartition(".")[2], field.type, member.offset, bit, room, inner)
