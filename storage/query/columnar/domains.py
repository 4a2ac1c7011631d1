"""Where an operand falls among the values that a column can hold.

A column's values are never converted to the operand's type, since that would round them. Instead
the operand is replaced by its *floor*, the greatest value of the column's type that is not above
it. On integers, `> 2.5` and `>= 2.5` both become `> 2`, and `== 2.5` is false.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

from bson import Decimal128, Int64
from bson.datetime_ms import DatetimeMS

from native.kernels import Network, read_version
from schemas.networks import read_network, returned_form
from schemas.ordering import NAN, order_key
from schemas.values import Cidr, CidrText, Point, VersionText
from storage.query.columnar.columns import Column, Kind
from storage.query.numbers import exactly

_BEYOND_INTEGERS = Decimal(1 << 64)


class Floor(NamedTuple):
    """The greatest value of a column that is not above an operand."""

    words: tuple[Any, ...]
    equal: bool


class Domain(NamedTuple):
    """The values that one kind of column can hold, and how operands compare with them."""

    #: The operand types for which a comparison's result depends on the column's value.
    types: tuple[type, ...]
    #: Any one value of the column. With an operand of a type that is not in `types`, every value of
    #: the column gives the same result as this one.
    sample: Any
    #: This function finds the floor of an operand of one of `types`, or returns None if it cannot.
    floor: Callable[[Column, Any], Floor | None] = lambda column, operand: None

    def varies_with(self, operand: Any) -> bool:
        return type(operand) in self.types and order_key(operand) != NAN


def network_words(network: Network) -> tuple[int, bytes, bytes, int]:
    address = network.address.to_bytes(16)
    return network.version, address[:8], address[8:], network.prefix


def _integer(column: Column, operand: Any) -> Floor:
    """Return an integer floor. It may lie outside the column's range, which the kernels allow."""
    number = exactly(operand)
    floor = math.floor(min(max(number, -_BEYOND_INTEGERS), _BEYOND_INTEGERS))
    return Floor((floor,), floor == number)


def _float(column: Column, operand: Any) -> Floor:
    number = exactly(operand)
    floor = float(number)
    if Decimal(floor) > number:
        floor = math.nextafter(floor, -math.inf)
    return Floor((floor,), Decimal(floor) == number)


def _string(column: Column, operand: str) -> Floor:
    room, data = column.words[0].size, operand.encode()
    cut = data[:room]
    return Floor((cut.ljust(room, b"\0"), len(cut)), cut == data)


def _network(column: Column, operand: Any) -> Floor:
    return Floor(network_words(read_network(operand)), True)


def _version(column: Column, operand: Any) -> Floor | None:
    if isinstance(operand, dict) and list(operand) != ["major", "minor", "patch"]:
        return None
    try:
        return Floor(read_version(operand), True)
    except ValueError:
        return None


def _point(column: Column, operand: dict[str, Any]) -> Floor | None:
    if list(operand) != ["lat", "lon"] or not all(map(_FLOATS.varies_with, operand.values())):
        return None
    lat, lon = (_float(column, part) for part in operand.values())
    return Floor(lat.words + lon.words, lon.equal) if lat.equal else None


_NUMBERS = (int, float, Int64, Decimal128)
_OBJECTS = (dict, Point)
_FLOATS = Domain(_NUMBERS, 0.0, _float)

DOMAINS: dict[Kind, Domain] = {
    "integer": Domain(_NUMBERS, 0, _integer),
    "float64": _FLOATS,
    "bool": Domain((bool,), False, lambda _, operand: Floor((operand,), True)),
    "date": Domain((DatetimeMS,), DatetimeMS(0), lambda _, operand: Floor((int(operand),), True)),
    "string": Domain((str,), "", _string),
    "symbol": Domain((str,), ""),
    "point": Domain(_OBJECTS, {}, _point),
    "cidr": Domain((Cidr,), returned_form(Network(4, 0, 0)), _network),
    "version": Domain(_OBJECTS, {}, _version),
    "object": Domain(_OBJECTS, {}),
    "cidr_text": Domain((CidrText,), CidrText("0.0.0.0/0"), _network),
    "version_text": Domain((VersionText,), VersionText("0.0.0"), _version),
    "address_text": Domain((str,), ""),
    "missing": Domain((), None),
}
