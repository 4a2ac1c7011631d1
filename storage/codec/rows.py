"""Typed records as rows: pydantic validates, and a compiled function packs."""

from collections.abc import Callable
from typing import Any

from pydantic import ValidationError

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.fields import Schema
from schemas.networks import address_text, returned_text
from schemas.operands import casts_of
from schemas.ordering import NETWORK_TEXT, order_key
from schemas.records import record_model
from schemas.validation import as_problem
from schemas.values import CidrText, Document, VersionText
from storage.codec import documents
from storage.codec.compiler import compile_row
from storage.codec.layout import REVISION_BYTES, Layout
from storage.codec.record import Record, id_key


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
        self._pack, self._unpack = compile_row(layout)
        self.key = schema.key or ""
        self._key_type = schema.fields[schema.key].type if schema.key else None
        self._key_attribute = f"field_{[*schema.fields, ''].index(self.key)}"
        self.keyed = schema.key is not None
        self.keyed_by_network = self._key_type == "cidr"

    def encode(self, document: Any) -> tuple[Any, Record]:
        """Validate a document, and return its `_id` and its record."""
        fields = document
        if isinstance(document, dict) and "_id" in document:
            fields = {name: value for name, value in document.items() if name != "_id"}
        try:
            valid = self._validate(fields)
        except ValidationError as error:
            raise as_problem(error, Code.INVALID_DOCUMENT) from None
        symbols: list[str] = []
        body = self._pack(valid, symbols)
        if not self.keyed:
            id = documents.take_id(document)
            return id, Record(id_key(id), body, symbols, documents.pack({"_id": id}))
        id, key = self._identify(getattr(valid, self._key_attribute))
        if fields is not document and order_key(self.cast_id(document["_id"])) != key:
            given, right = extjson.show(document["_id"]), extjson.show(id)
            detail = f"_id cannot be {given}: it is made from {self.key}, so it is {right}."
            raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
        return id, Record(key, body, symbols)

    def decode(self, record: Record) -> Document:
        return self.decode_row(record.body, 0, ["", *record.symbols].__getitem__, record.id)

    def to_json(self, record: Record) -> bytes:
        return extjson.dumps(self.decode(record))

    def decode_row(
        self, data: bytes, start: int, symbol: Callable[[int], str], id: bytes = b""
    ) -> Document:
        """Return the document whose fields begin at `start`: just past a stored row's revision."""
        document = self._unpack(data, start, symbol)
        if self.keyed_by_network:
            document["_id"] = CidrText(returned_text(document[self.key]))
        elif self._key_type == "version":
            document["_id"] = VersionText("{major}.{minor}.{patch}".format_map(document[self.key]))
        else:
            document["_id"] = document[self.key] if self.keyed else documents.unpack(id)["_id"]
        return document

    def cast_id(self, id: Any) -> Any:
        return self.casts["_id"](id) if "_id" in self.casts else id

    def _identify(self, value: Any) -> tuple[Any, bytes]:
        """Return the `_id` that the key field's valid value makes, and its key."""
        if self.keyed_by_network:  # The parts are at hand, which saves parsing the text.
            address, prefix, version = value
            key = b"%b%c%b%c" % (NETWORK_TEXT, version, address[12 * (version == 4) :], prefix)
            return CidrText(f"{address_text(version, address)}/{prefix}"), key
        if self._key_type == "version":
            value = VersionText("{}.{}.{}".format(*value))
        elif self._key_type == "string":
            value = value.decode()
        return value, id_key(value)
