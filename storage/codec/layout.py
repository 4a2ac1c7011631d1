"""The C struct of a schema.

A row is little-endian, with C's natural alignment:

    uint64 revision      0 in a free row
    struct fields        the schema's fields, in order; zeros where absent
    uint8  present[n]    bit i (of byte i / 8, lowest first): the i-th optional field is there
    uint32 checksum      CRC-32 of all that precedes it; `present` is sized so that it comes last

Optional fields are numbered depth first. The `ctypes.Structure` built here is the one definition:
the codec and the vectorised scan both take their offsets from it.
"""

import ctypes
from ctypes import c_bool, c_double, c_int64, c_uint8, c_uint16, c_uint32, c_uint64
from dataclasses import dataclass
from typing import Any

from schemas.errors import Code, Problem
from schemas.fields import AnyField, ArrayField, NumberField, ObjectField, Schema, StringField

REVISION_BYTES = 8
CHECKSUM_BYTES = 4
MAX_ROW_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class StructMember:
    """Where a field lies in a row."""

    field: AnyField
    ctype: Any
    offset: int
    #: The bit of `present` that says whether the field has a value. A required field uses the bit
    #: of its nearest optional parent, and has None if there is no such parent.
    bit: int | None

    def item(self, place: int) -> "StructMember":
        """Return where one of an array's items lies."""
        assert isinstance(self.field, ArrayField)
        ctype = dict(self.ctype._fields_)["items"]._type_
        offset = self.offset + place * ctypes.sizeof(ctype)
        return StructMember(self.field.items, ctype, offset, self.bit)


class Layout:
    """The size of a schema's rows, and the offset and C type of each field in them."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        fields = _object_type(schema.fields)
        self.present_offset = REVISION_BYTES + ctypes.sizeof(fields)
        present_bytes = -(-sum(field.optional for field in schema.paths().values()) // 8)
        present_bytes += -(self.present_offset + present_bytes + CHECKSUM_BYTES) % 8
        self.structure = _structure(
            "Row",
            revision=c_uint64,
            fields=fields,
            present=c_uint8 * present_bytes,
            checksum=c_uint32,
        )
        self.size = ctypes.sizeof(self.structure)
        if self.size > MAX_ROW_BYTES:
            detail = f"A record would take {self.size} bytes, and may take {MAX_ROW_BYTES}."
            raise Problem(Code.BAD_DEFINITION, detail)
        #: Every field by dotted path, each object before its own fields.
        self.members: dict[str, StructMember] = {}
        self._bits = 0
        self._place(schema.fields, fields, "", REVISION_BYTES, None)

    def describe(self) -> dict[str, Any]:
        """Describe each member that is no object. What lies between two members is padding."""
        places: list[tuple[str | None, str, int, int]] = [
            (path, it.field.type, it.offset, ctypes.sizeof(it.ctype))
            for path, it in self.members.items()
            if not isinstance(it.field, ObjectField)
        ]
        own = (
            (name, getattr(self.structure, name)) for name in ("revision", "present", "checksum")
        )
        places += [(None, name, it.offset, it.size) for name, it in own if it.size]
        names = ("path", "type", "offset", "bytes")
        members = [dict(zip(names, it, strict=True)) for it in sorted(places, key=lambda it: it[2])]
        return {"record_bytes": self.size, "members": members}

    def place_of_bit(self, member: StructMember) -> int | None:
        """Return where a member's bit of `present` lies, in bits from the start of the row."""
        return None if member.bit is None else 8 * self.present_offset + member.bit

    def _place(
        self, fields: dict[str, AnyField], ctype: Any, prefix: str, start: int, parent: int | None
    ) -> None:
        for (name, field), (c_name, c_type) in zip(fields.items(), ctype._fields_, strict=True):
            bit = self._bits if field.optional else parent
            self._bits += field.optional
            offset = start + getattr(ctype, c_name).offset
            self.members[prefix + name] = StructMember(field, c_type, offset, bit)
            if isinstance(field, ObjectField):
                self._place(field.fields, c_type, f"{prefix}{name}.", offset, bit)


def _structure(name: str, /, **members: Any) -> type[ctypes.Structure]:
    return type(name, (ctypes.LittleEndianStructure,), {"_fields_": list(members.items())})


def _object_type(fields: dict[str, AnyField]) -> type[ctypes.Structure]:
    # ctypes keeps names that start with an underscore for itself.
    members = {
        name if name.isidentifier() and name[0] != "_" else f"_{number}": _ctype(field)
        for number, (name, field) in enumerate(fields.items())
    }
    return _structure("Fields", **members)


def _ctype(field: AnyField) -> Any:
    match field:
        case ObjectField():
            return _object_type(field.fields)
        case StringField():
            length = c_uint8 if field.max_bytes < 256 else c_uint16
            return _structure("String", bytes=c_uint8 * field.max_bytes, length=length)
        case ArrayField():
            items = _ctype(field.items) * field.max_items
            return _structure("Array", items=items, length=c_uint16)
        case NumberField():
            return c_double if field.type == "float64" else getattr(ctypes, f"c_{field.type}")
    return _PLAIN_TYPES[field.type]


_PLAIN_TYPES: dict[str, Any] = {
    "bool": c_bool,
    "symbol": c_uint32,
    "date": c_int64,
    "point": _structure("Point", lat=c_double, lon=c_double),
    # The address is in network order; an IPv4 one is the last four bytes, after zeros.
    "cidr": _structure("Cidr", address=c_uint8 * 16, prefix=c_uint8, version=c_uint8),
    "version": _structure("Version", major=c_uint16, minor=c_uint16, patch=c_uint16),
}
