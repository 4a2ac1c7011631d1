"""A schema's pack and unpack functions, compiled once.

Each is straight-line Python around one `struct` call, which is twice as fast as walking a table of
fields. The source is made only of the templates below and of numbers: a field's name is reached as
the constant `name_N`, so users' text never becomes code. The row's scalars are `v0`, `v1` and so on.
"""

import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from bson.datetime_ms import DatetimeMS
from pydantic import BaseModel

from schemas.fields import AnyField, ObjectField
from schemas.networks import returned_form
from schemas.values import Document, Point
from storage.codec.layout import CHECKSUM_BYTES, REVISION_BYTES, Layout

#: Takes a valid record, and a list to which it adds the record's symbols. Returns the row's body.
Pack = Callable[[BaseModel, list[str]], bytes]
#: Takes bytes, where in them the body starts, and the text of each symbol. Leaves `_id` as None.
Unpack = Callable[[bytes, int, Callable[[int], str]], Document]


class _Template(NamedTuple):
    """For one type: a statement that takes `value` apart, and an expression that puts it together."""

    pack: str
    unpack: str


_SCALAR = _Template("{0} = value", "{0}")
_TEMPLATES = {
    "string": _Template("{0} = value; {1} = len(value)", "{0}[:{1}].decode()"),
    "symbol": _Template("symbols.append(value); {0} = len(symbols)", "symbol({0})"),
    "date": _Template("{0} = value", "DatetimeMS({0})"),
    "point": _Template("{0}, {1} = value", "Point(lat={0}, lon={1})"),
    "cidr": _Template("{0}, {1}, {2} = value", "returned_form({0}, {1}, {2})"),
    "version": _Template("{0}, {1}, {2} = value", "{{'major': {0}, 'minor': {1}, 'patch': {2}}}"),
}


def compile_row(layout: Layout) -> tuple[Pack, Unpack]:
    return _Compiler(layout).compile()


class _Compiler:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._scalars = list(_scalars(layout.structure, 0))[1:-1]
        self._numbers = {offset: number for number, (offset, _) in enumerate(self._scalars)}
        self._constants: dict[str, Any] = {}
        self._pack: list[str] = []
        self._unpack: list[str] = []

    def compile(self) -> tuple[Pack, Unpack]:
        layout = self._layout
        self._add(layout.schema.fields, "", 0, " ")
        codes = [code for _, code in self._scalars[:-1]]
        variables = "".join(f"v{number}, " for number in range(len(codes)))
        blanks = "".join("b'', " if code.endswith("s") else "0, " for code in codes)
        present_bytes = layout.size - layout.present_offset - CHECKSUM_BYTES
        source = [
            "def pack(record_0, symbols):",
            f" {variables} present = {blanks} 0",
            *self._pack,
            f" return row.pack({variables} present.to_bytes({present_bytes}, 'little'))",
            "def unpack(data, start, symbol):",
            f" {variables} present = row.unpack_from(data, start)",
            " present = int.from_bytes(present, 'little')",
            " document_0 = {'_id': None}",
            *self._unpack,
            " return document_0",
        ]
        namespace: dict[str, Any] = self._constants | {
            "row": struct.Struct(_format(self._scalars)),
            "DatetimeMS": DatetimeMS,
            "Point": Point,
            "returned_form": returned_form,
        }
        exec(compile("\n".join(source), "<row>", "exec"), namespace)
        return namespace["pack"], namespace["unpack"]

    def _add(self, fields: dict[str, AnyField], prefix: str, depth: int, indent: str) -> None:
        for number, (name, field) in enumerate(fields.items()):
            member = self._layout.members[prefix + name]
            constant = f"name_{len(self._constants)}"
            self._constants[constant] = name
            place, inner = f"document_{depth}[{constant}]", indent
            self._pack.append(f"{indent}value = record_{depth}.field_{number}")
            if field.optional:
                inner += " "
                self._pack.append(f"{indent}if value is not None:")
                self._pack.append(f"{inner}present |= 1 << {member.bit}")
                self._unpack.append(f"{indent}if present & 1 << {member.bit}:")
            if isinstance(field, ObjectField):
                self._pack.append(f"{inner}record_{depth + 1} = value")
                self._unpack.append(f"{inner}{place} = document_{depth + 1} = {{}}")
                self._add(field.fields, f"{prefix}{name}.", depth + 1, inner)
            else:
                template = _TEMPLATES.get(field.type, _SCALAR)
                variables = [f"v{self._numbers[member.offset] + n}" for n in range(3)]
                self._pack.append(inner + template.pack.format(*variables))
                self._unpack.append(f"{inner}{place} = {template.unpack.format(*variables)}")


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
