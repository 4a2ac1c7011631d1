"""A typed collection's fields as numpy arrays, read in place from whole rows joined together.

A column is made of *words*: fixed-size scalars in the row, most significant first, such that
comparing them in turn is MongoDB's order. A number is one word. A string is its zero-padded bytes,
then its length; a network its family, address and prefix length. A symbol's word is its number,
which tells equal from unequal but has no order. An absent field's words are zero.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from schemas.fields import StringField
from storage.codec.layout import Layout, Member

Mask: TypeAlias = NDArray[np.bool_]
Kind: TypeAlias = Literal[
    "integer",
    "float64",
    "bool",
    "date",
    "string",
    "symbol",
    "point",
    "cidr",
    "version",
    "object",
    "cidr_text",  # An `_id` made from a cidr field.
    "version_text",  # An `_id` made from a version field.
    "address_text",  # `net_addr.ipv4` or `net_addr.ipv6` of a cidr field.
    "missing",  # A path that no row has.
]


class Word:
    """One scalar of every row."""

    def __init__(self, layout: Layout, offset: int, dtype: Any) -> None:
        self.dtype = np.dtype(dtype)
        self._row = np.dtype(
            {"names": ["word"], "formats": [dtype], "offsets": [offset], "itemsize": layout.size}
        )

    def read(self, rows: bytes) -> NDArray[Any]:
        """Return a view of `rows`, not a copy."""
        return np.frombuffer(rows, self._row)["word"]


@dataclass(frozen=True, slots=True)
class Column:
    kind: Kind
    #: Empty when the value is not stored as such: an object, an address's text, a missing path.
    words: tuple[Word, ...]
    row_size: int
    #: The byte that says whether an optional field is there, and the mask of its bit.
    presence: tuple[Word, int] | None = None

    def values(self, rows: bytes) -> list[NDArray[Any]]:
        """Return one array for each word."""
        return [word.read(rows) for word in self.words]

    def present(self, rows: bytes) -> Mask:
        """Return which rows have the path. It says nothing of free rows: see `revisions`."""
        if self.presence is None:
            return np.full(len(rows) // self.row_size, self.kind != "missing")
        byte, bit = self.presence
        return np.asarray(byte.read(rows) & bit, np.bool_)


def revisions(layout: Layout) -> Word:
    """Return the word that is zero in a free row."""
    return Word(layout, 0, "<u8")


def find_column(layout: Layout, path: str) -> Column | None:
    """Return the column of a dotted path, or None for an `_id` that is stored outside the row."""
    head = path.partition(".")[0]
    if head == "_id":
        if layout.schema.key is None:
            return None
        if path == "_id":
            key = _column(layout, layout.members[layout.schema.key])
            return replace(key, kind=_ID_KINDS.get(key.kind, key.kind))
    if path in layout.members:
        return _column(layout, layout.members[path])
    # A point, cidr or version has parts of its own, at most two names deep.
    for parent in (path.rsplit(".", 1)[0], path.rsplit(".", 2)[0]):
        if parent in layout.members:
            whole = _column(layout, layout.members[parent])
            if part := _PARTS.get((whole.kind, path[len(parent) + 1 :])):
                return replace(whole, kind=part[0], words=whole.words[part[1]])
    return Column("missing", (), layout.size)


def _column(layout: Layout, member: Member) -> Column:
    kind, scalars = _scalars(member)
    words = tuple(Word(layout, member.offset + offset, dtype) for offset, dtype in scalars)
    if member.bit is None:
        return Column(kind, words, layout.size)
    byte, bit = divmod(member.bit, 8)
    presence = Word(layout, layout.present_offset + byte, "u1"), 1 << bit
    return Column(kind, words, layout.size, presence)


def _scalars(member: Member) -> tuple[Kind, list[tuple[int, Any]]]:
    """Return a field's kind, and the offset within it and the dtype of each of its words."""
    field, ctype = member.field, member.ctype
    if isinstance(field, StringField):
        size = field.max_bytes
        # numpy compares integers several times faster than strings.
        text = f">u{size}" if size in (1, 2, 4, 8) else f"S{size}"
        return "string", [(0, text), (ctype.length.offset, f"<u{ctype.length.size}")]
    match field.type:
        case "object":
            return "object", []
        case "cidr":
            address = ctype.address.offset
            halves = [(address, ">u8"), (address + 8, ">u8")]
            return "cidr", [(ctype.version.offset, "u1"), *halves, (ctype.prefix.offset, "u1")]
        case "point" | "version":
            parts = [(getattr(ctype, name).offset, part) for name, part in ctype._fields_]
            return field.type, parts
        case "float64" | "bool" | "date" | "symbol":
            return field.type, [(0, ctype)]
    return "integer", [(0, ctype)]


_ID_KINDS: dict[Kind, Kind] = {"cidr": "cidr_text", "version": "version_text"}

#: The paths inside a field's returned form: the kind of each, and which of the field's words it is.
_PARTS: dict[tuple[Kind, str], tuple[Kind, slice]] = {
    ("point", "lat"): ("float64", slice(0, 1)),
    ("point", "lon"): ("float64", slice(1, 2)),
    ("version", "major"): ("integer", slice(0, 1)),
    ("version", "minor"): ("integer", slice(1, 2)),
    ("version", "patch"): ("integer", slice(2, 3)),
    ("cidr", "bitmask"): ("integer", slice(3, 4)),
    ("cidr", "net_addr"): ("object", slice(0)),
    ("cidr", "net_addr.version"): ("integer", slice(0, 1)),
    ("cidr", "net_addr.ipv4"): ("address_text", slice(0)),
    ("cidr", "net_addr.ipv6"): ("address_text", slice(0)),
}
