"""Where a typed collection's paths lie in its rows, for scans.

A column is made of *words*: fixed-size scalars in the row, most significant first, chosen so that
comparing them in turn gives MongoDB's order. A number is one word. A string is its zero-padded
bytes, then its length; a network is its family, address and prefix length. A symbol's word is its
number, which tells equal from unequal but has no order. An absent field's words are zero.
"""

import ctypes
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal, TypeAlias

from native.kernels import Word
from schemas.fields import INTEGER_RANGES, ArrayField
from storage.codec.layout import Layout, StructMember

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


@dataclass(frozen=True, slots=True)
class Column:
    kind: Kind
    #: The words are empty for a value with no stored form of its own: an object, an address's text,
    #: or a missing path.
    words: tuple[Word, ...] = ()
    #: The offset in the row, in bits, of the flag that says whether an optional field is present.
    bit: int | None = None
    #: All the bytes of the field that the path is in.
    member: Word | None = None


@dataclass(frozen=True, slots=True)
class Slots:
    """The room of an array: a column for each item that it may have, and one for their number."""

    items: list[Column]
    length: Column


def find_slots(layout: Layout, path: str, most: int) -> Slots | None:
    """Return the slots of the array at a path, if there is one with room for at most `most`."""
    member = layout.members.get(path)
    if not (member and isinstance(member.field, ArrayField) and member.field.max_items <= most):
        return None
    items = [_column(layout, member.item(place)) for place in range(member.field.max_items)]
    length = Word(member.offset + member.ctype.length.offset, member.ctype.length.size, "unsigned")
    return Slots(items, Column("integer", (length,), layout.place_of_bit(member)))


def find_column(layout: Layout, path: str) -> Column | None:
    """Return the column of a dotted path.

    There is none for an `_id` that is stored outside the row, nor for an array or a path inside one.
    """
    for prefix in accumulate(path.split("."), "{}.{}".format):
        if prefix not in layout.members:
            break
        if layout.members[prefix].field.type == "array":
            return None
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
    return Column("missing")


def _column(layout: Layout, member: StructMember) -> Column:
    kind, scalars = _scalars(member)
    words = tuple(Word(member.offset + offset, size, how) for offset, size, how in scalars)
    whole = Word(member.offset, ctypes.sizeof(member.ctype), "bytes")
    return Column(kind, words, layout.place_of_bit(member), whole)


_Encoding: TypeAlias = Literal["signed", "unsigned", "float", "bytes"]


def _scalars(member: StructMember) -> tuple[Kind, list[tuple[int, int, _Encoding]]]:
    """Return a field's kind, and for each of its words the offset, the size and the encoding."""
    ctype, size = member.ctype, ctypes.sizeof(member.ctype)
    match kind := member.field.type:
        case "object" | "array":
            return "object", []
        case "string":
            length = ctype.length
            return kind, [(0, ctype.bytes.size, "bytes"), (length.offset, length.size, "unsigned")]
        case "cidr":
            return kind, [
                (ctype.version.offset, 1, "unsigned"),
                (ctype.address.offset, 8, "bytes"),
                (ctype.address.offset + 8, 8, "bytes"),
                (ctype.prefix.offset, 1, "unsigned"),
            ]
        case "point":
            return kind, [(ctype.lat.offset, 8, "float"), (ctype.lon.offset, 8, "float")]
        case "version":
            parts = ctype.major, ctype.minor, ctype.patch
            return kind, [(part.offset, part.size, "unsigned") for part in parts]
        case "float64":
            return kind, [(0, size, "float")]
        case "date":
            return kind, [(0, size, "signed")]
        case "bool" | "symbol":
            return kind, [(0, size, "unsigned")]
    return "integer", [(0, size, "signed" if INTEGER_RANGES[kind][0] else "unsigned")]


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
