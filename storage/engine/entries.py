"""A document's entries in one index.

An entry is the order keys of the indexed fields, each inverted if it descends, then the key of the
`_id` in the direction of the last field. So an index read either way gives ties in the order that a
sort without it would.

Order keys lose facts that a projection must return: whether 1 was a double, whether null stood for
a missing field, and which field came first. An entry's *hints* keep those facts, in one byte for
each field and one for `_id`. The top three bits of the byte give the value's type, and the other
five give the field's rank in the document's order of fields.
"""

from itertools import product
from typing import Any

from bson import Int64, ObjectId
from bson.datetime_ms import DatetimeMS
from msgspec import Struct

from schemas import extjson
from schemas.errors import Code, Problem
from schemas.indexes import IndexDefinition
from schemas.keys import OPAQUE, key_value, split_keys
from schemas.ordering import NULL, invert, order_key
from schemas.values import Casts, Cidr, CidrText, Document, VersionText
from storage.query.filter.cells import cell_keys
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import (
    And,
    Compare,
    Exists,
    Filter,
    HasType,
    In,
    NetworkTest,
    Not,
    Or,
)
from storage.query.filter.parser import parse_filter
from storage.query.paths import MISSING, NoKeys, Parts, descend, key_rows, reach, split_strictly

_AS_KEYED, _INT, _LONG, _FLOAT, _ABSENT, _UNKNOWN = (kind << 5 for kind in range(6))
_KINDS: dict[type, int] = {
    **dict.fromkeys((str, bool, type(None), ObjectId, DatetimeMS), _AS_KEYED),
    **dict.fromkeys((Cidr, CidrText, VersionText), _AS_KEYED),
    int: _INT,
    Int64: _LONG,
    float: _FLOAT,
}
_NUMBERS = {_INT: int, _LONG: Int64, _FLOAT: float}


class Entries(Struct, frozen=True, gc=False):
    #: The entries without their `_id` part. A unique index refuses duplicates of these values.
    values: list[bytes]
    hints: bytes
    #: Bit i is set if the i-th field crosses an array.
    arrays: int = 0


NO_ENTRIES = Entries([], b"")


class IndexCodec:
    """Computes a document's entries in one index, and rebuilds indexed fields from an entry."""

    def __init__(self, definition: IndexDefinition, casts: Casts) -> None:
        self.definition = definition
        self.paths = [split_strictly(path, Code.BAD_DEFINITION) for path, _ in definition.keys]
        directions = [direction for _, direction in definition.keys]
        #: Whether each indexed field is descending, and lastly whether the `_id` part is.
        self.descending = [direction == -1 for direction in (*directions, directions[-1])]
        self._fields = list(zip(self.paths, self.descending, strict=False))
        self.spatial = directions.index("2dsphere") if "2dsphere" in directions else None
        self.partial: Filter | None = None
        if definition.partial_filter:
            self.partial = parse_filter(extjson.loads(definition.partial_filter), casts)
            _require_simple(self.partial)
            self._admits = compile_filter(self.partial)

    def entries(self, document: Document) -> Entries:
        if self.partial is not None and not self._admits(document):
            return NO_ENTRIES
        if self.spatial is not None:
            return self._many(document)
        joined, hints, held = b"", [], not self.definition.sparse
        for parts, descending in self._fields:
            value = descend(document, parts)[0]
            if type(value) is list:
                return self._many(document)
            if value is MISSING:
                key, kind = NULL, _UNKNOWN if parts[0] in document else _ABSENT
            else:
                key, kind, held = order_key(value), _KINDS.get(type(value), _UNKNOWN), True
            joined += invert(key) if descending else key
            hints.append(kind)
        if not held:
            return NO_ENTRIES
        if len(hints) > 1:
            places = [_place(document, parts) for parts in self.paths]
            for at, rank in enumerate(map(sorted(places).index, places)):
                hints[at] |= rank
        hints.append(_KINDS.get(type(document["_id"]), _UNKNOWN))
        return Entries([joined], bytes(hints))

    def oriented_id(self, key: bytes) -> bytes:
        """Turn an `_id`'s key into an entry's last part, or back."""
        return invert(key) if self.descending[-1] else key

    def document(self, entry: bytes, hints: bytes) -> Document | None:
        """Return the indexed fields and `_id` of an entry's document, if its hints are enough."""
        fields = []
        keys = split_keys(entry, self.descending)
        for parts, key, descending, hint in zip(
            [*self.paths, ("_id",)], keys, self.descending, hints, strict=True
        ):
            kind = hint & 0xE0
            if kind == _ABSENT:
                continue
            value = OPAQUE if kind == _UNKNOWN else key_value(invert(key) if descending else key)
            if value is OPAQUE or (kind == _FLOAT and value == 0):  # A zero's sign is not kept.
                return None
            fields.append(
                (hint & 0x1F, parts, _NUMBERS[kind](value) if kind in _NUMBERS else value)
            )
        document: Document = {"_id": None}
        for _, parts, value in sorted(fields, key=lambda field: field[0]):
            parent = document
            for part in parts[:-1]:
                parent = parent.setdefault(part, {})
            parent[parts[-1]] = value
        return document

    def _many(self, document: Document) -> Entries:
        found = [descend(document, parts)[0] for parts in self.paths]
        arrays = sum(1 << n for n, value in enumerate(found) if type(value) is list)
        ordinary = [parts for n, parts in enumerate(self.paths) if n != self.spatial]
        try:
            rows = list(key_rows(document, ordinary))
        except NoKeys as reason:
            id, name = extjson.show(document["_id"]), extjson.show(self.definition.name)
            detail = f"The index {name} cannot hold the document {id}, which {reason}."
            raise Problem(Code.INVALID_DOCUMENT, detail) from None
        if (at := self.spatial) is not None:
            cells = cell_keys(document, self.paths[at])
            arrays = arrays & ~(1 << at) | (len(cells) > 1) << at
            rows = [[*row[:at], cell, *row[at:]] for row, cell in product(rows, cells)]
        elif self.definition.sparse and all(
            value is MISSING for parts in self.paths for value in reach(document, parts)
        ):
            return NO_ENTRIES
        values = {
            b"".join(invert(k) if down else k for k, down in zip(row, self.descending))  # noqa: B905
            for row in rows
        }
        return Entries(sorted(values), bytes([_UNKNOWN]) * len(self.descending), arrays)


def _require_simple(filter: Filter) -> None:
    """Refuse a partial filter that could be slow or could fail, since every write evaluates it."""
    if isinstance(filter, And | Or):
        for child in filter.children:
            _require_simple(child)
    elif isinstance(filter, Not):
        _require_simple(filter.child)
    elif not isinstance(filter, Compare | In | Exists | NetworkTest | HasType):
        detail = "A partial_filter may use comparisons, $in, $exists, $type, and tests of networks."
        raise Problem(Code.BAD_DEFINITION, detail, path="partial_filter")


def _place(value: Any, parts: Parts) -> list[int]:
    """Return where a path's field stands in the document, level by level."""
    place = []
    for part in parts:
        if not isinstance(value, dict) or part not in value:
            break
        place.append(list(value).index(part))
        value = value[part]
    return place
