"""A typed collection with every field type, held both as rows and as documents."""

import random
import struct

from schemas.fields import INTEGER_RANGES, MAX_SYMBOL_BYTES, Schema
from storage.codec.layout import CHECKSUM_BYTES, REVISION_BYTES
from storage.codec.rows import RowCodec

from .values import DATES, NUMBERS, STRINGS

NETWORKS = [
    *("0.0.0.0/0", "10.0.0.0/8", "10.0.0.0/24", "10.1.0.0/16", "10.1.2.3", "255.255.255.255"),
    *("::/0", "::a00:0/104", "2001:db8::/32", "2001:db8::8000:0:0:0/65", "2001:db8::1", "ff00::/8"),
]
VERSIONS = ["0.0.0", "0.1.0", "1.2.24", "1.10.0", "2.0.1", "256.0.0", "65535.65535.65535"]
POINTS = [{"lat": lat, "lon": lon} for lat in (-1.5, 0.0, 0.1) for lon in (-0.0, 1.0, 128.0)]


def _integers(low, high):
    return [low, high, *(n for n in NUMBERS if type(n) is int and low <= n <= high)]


def _string(size):
    texts = [text for text in [*STRINGS, "a" * 255, "a" * 256] if len(text.encode()) <= size]
    return {"type": "string", "max_bytes": size}, texts


#: By name, a field's definition and the values that it is given.
_FIELDS = {
    **{name: ({"type": name}, _integers(*bounds)) for name, bounds in INTEGER_RANGES.items()},
    **{f"string{size}": _string(size) for size in (2, 3, 8, 300)},
    "float": ({"type": "float64"}, [n for n in NUMBERS if type(n) is float and abs(n) <= 1e308]),
    "bool": ({"type": "bool"}, [False, True]),
    "date": ({"type": "date"}, DATES),
    "symbol": ({"type": "symbol"}, STRINGS),
    "point": ({"type": "point"}, POINTS),
    "cidr": ({"type": "cidr"}, NETWORKS),
    "version": ({"type": "version"}, VERSIONS),
}
_NESTED = ("int8", "symbol", "cidr")


class Symbols:
    def __init__(self):
        self.texts = [None]
        self.asked = []

    def add(self, text):
        if text not in self.texts:
            self.texts.append(text)
        return self.texts.index(text)

    def symbol_number(self, text):
        assert len(text.encode()) <= MAX_SYMBOL_BYTES, "the store's keys are bounded"
        return self.texts.index(text) if text in self.texts else None

    def symbol_text(self, number):
        self.asked.append(number)
        return self.texts[number]


class Table:
    """Every field but the key is optional. `documents` has None for each free row."""

    def __init__(self, key=None):
        fields = {name: field | {"optional": name != key} for name, (field, _) in _FIELDS.items()}
        nested = {name: _FIELDS[name][0] | {"optional": name == "int8"} for name in _NESTED}
        fields["nested"] = {"type": "object", "optional": True, "fields": nested}
        self.codec = RowCodec(Schema.model_validate({"key": key, "fields": fields}))
        self.layout = self.codec.layout
        self.symbols = Symbols()
        self.rows, self.documents = b"", []
        chance = random.Random(0)
        for _ in range(48):
            self._append(_invent(chance, _FIELDS, key) | _invent_nested(chance))
        # A free row may hold anything after its revision.
        for builder in (b"\0", b"\xff"):
            self.rows += bytes(REVISION_BYTES).ljust(self.layout.size, builder)
            self.documents.append(None)

    def mask(self, vectorised, rows=None):
        return vectorised.predicate.test(self.rows if rows is None else rows, self.layout.size)

    def _append(self, document):
        _, record = self.codec.encode(document)
        body = bytearray(record.body)
        members = self.layout.members.values()
        for offset in (m.offset - REVISION_BYTES for m in members if m.field.type == "symbol"):
            if place := struct.unpack_from("<I", body, offset)[0]:
                struct.pack_into("<I", body, offset, self.symbols.add(record.symbols[place - 1]))
        self.rows += struct.pack("<Q", 1 << 40) + body + bytes(CHECKSUM_BYTES)
        self.documents.append(self.codec.decode(record))


def _invent(chance, names, *required):
    return {
        name: chance.choice(_FIELDS[name][1])
        for name in names
        if name in required or chance.random() < 0.8
    }


def _invent_nested(chance):
    return {"nested": _invent(chance, _NESTED, "symbol", "cidr")} if chance.random() < 0.7 else {}
