"""Where an operand falls among the values that a column can hold.

A column is never converted to meet an operand, since that would round. The operand is moved
instead, to the greatest value of the column's own type that is not above it: on integers,
`> 2.5` and `>= 2.5` both become `> 2`, and `== 2.5` is false.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from bson import Decimal128, Int64
from bson.datetime_ms import DatetimeMS

from schemas.networks import Network, read_network, returned_form
from schemas.ordering import NAN, order_key
from schemas.values import Cidr, CidrText, Point, VersionText
from schemas.versions import read_version
from storage.query.columns import Column, Kind


class Floor(NamedTuple):
    """The greatest value of a column that is not above an operand."""

    words: tuple[Any, ...]
    equal: bool


class Domain(NamedTuple):
    #: The types of operand that can tell one of the column's values from another.
    types: tuple[type, ...]
    #: Any one value. Against every other operand, it answers for them all.
    sample: Any
    #: Finds such an operand's floor, or gives None if it cannot.
    floor: Callable[[Column, Any], Floor | None] = lambda column, operand: None

    def varies_with(self, operand: Any) -> bool:
        return type(operand) in self.types and order_key(operand) != NAN


def network_words(network: Network) -> tuple[int, int, int, int]:
    high, low = divmod(network.address, 1 << 64)
    return network.version, high, low, network.prefix


def _exactly(number: Any) -> Decimal:
    return number.to_decimal() if type(number) is Decimal128 else Decimal(number)


def _integer(column: Column, operand: Any) -> Floor:
    limits = np.iinfo(column.words[0].dtype)
    number = _exactly(operand)
    if number < limits.min:
        return Floor((limits.min - 1,), False)  # numpy compares with any Python integer exactly.
    floor = limits.max if number > limits.max else math.floor(number)
    return Floor((floor,), floor == number)


def _float(column: Column, operand: Any) -> Floor:
    number = _exactly(operand)
    floor = float(number)
    if Decimal(floor) > number:
        floor = math.nextafter(floor, -math.inf)
    return Floor((floor,), Decimal(floor) == number)


def _string(column: Column, operand: str) -> Floor:
    dtype = column.words[0].dtype
    data = operand.encode()
    cut = data[: dtype.itemsize]
    word = np.frombuffer(cut.ljust(dtype.itemsize, b"\0"), dtype).item()
    return Floor((word, len(cut)), cut == data)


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
    "cidr": Domain((Cidr,), returned_form(bytes(16), 0, 4), _network),
    "version": Domain(_OBJECTS, {}, _version),
    "object": Domain(_OBJECTS, {}),
    "cidr_text": Domain((CidrText,), CidrText("0.0.0.0/0"), _network),
    "version_text": Domain((VersionText,), VersionText("0.0.0"), _version),
    "address_text": Domain((str,), ""),
    "missing": Domain((), None),
}
