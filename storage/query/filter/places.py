"""Parsing the operands of `$geoWithin`, `$geoIntersects`, `$near` and `$nearSphere`.

A bad operand raises `Unfit`, or a ValueError whose message gives the reason.
"""

import math
from typing import Any

from native.kernels import Shape
from schemas.error_numbers import Mongo
from schemas.extjson import show
from storage.budget import check, paced
from storage.query.arguments import Argument, Unfit, numeric
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.filter.nodes import Near
from storage.query.geo.geometry import Geometry, not_a_place, read_geojson, read_pair
from storage.query.geo.regions import Box, Cap, Circle, Inside, Meeting, Outline, Region
from storage.query.geo.sphere import EARTH_METRES, Place

DISTANCES = ("$minDistance", "$maxDistance")


def parse_within(operand: Any) -> Region:
    match _specifier(operand):
        case "$box", [one, other, *_]:
            (west, east), (south, north) = map(
                sorted, zip(_corner(one), _corner(other), strict=True)
            )
            return Box(west, south, east, north)
        case "$center", [centre, radius]:
            return Circle(_pair(centre), distance().read(radius))
        case "$centerSphere", [centre, radians]:
            return Cap(_place(centre), distance().read(radians))
        case "$polygon", [_, _, _, *_] as corners:
            return Outline([_pair(corner) for corner in paced(corners)])
        case "$geometry", _:
            if isinstance(shape := _geometry(operand["$geometry"]), Shape) and shape.has_area:
                return Inside(shape)
    raise ValueError(
        "$geoWithin takes $box, $center, $centerSphere, $polygon, or a $geometry that has a polygon, "
        f"not {show(operand)}"
    )


def parse_intersects(operand: Any) -> Region:
    if _specifier(operand)[0] != "$geometry":
        raise ValueError(f"$geoIntersects takes a $geometry, not {show(operand)}")
    it = _geometry(operand["$geometry"])
    return Meeting(it if isinstance(it, Shape) else Shape([it], [], [], False, check))


def parse_near(name: str, path: str, operators: dict[str, Any]) -> Near:
    """Parse `$near` or `$nearSphere`.

    `operators` is the field's whole condition, because `$minDistance` and `$maxDistance` may be
    siblings of the operator.
    """
    operand = operators[name]
    limits = {key: value for key, value in operators.items() if key != name}
    is_legacy = is_pair(operand)
    if extra := [key for key in limits if key not in DISTANCES]:
        raise _beside(extra[0], 34413)
    if isinstance(operand, dict) and "$geometry" in operand:
        limits |= {key: value for key, value in operand.items() if key != "$geometry"}
        operand, is_legacy = operand["$geometry"], False
        if type(operand) in NUMBERS:
            raise Unfit(Mongo.NoQueryExecutionPlans, f"takes a place, not {show(operand)}")
        if extra := [key for key in limits if key not in DISTANCES]:
            raise _beside(extra[0], Mongo.BadValue)
    elif is_legacy and type(operand) is list and len(operand) == 3 and name == "$near":
        operand, limits = operand[:2], {"$maxDistance": operand[2]} | limits
    least, most = (
        distance(*numbers if is_legacy else ()).read(limits.get(key, default))
        for key, default, numbers in (
            ("$minDistance", 0, (16893, 16894)),
            ("$maxDistance", math.inf, (16895, 16896)),
        )
    )
    # Around a bare pair, `$near` measures on the plane and `$nearSphere` in radians.
    if is_legacy and name == "$near":
        return Near(path, _pair(operand), least, most, is_flat=True)
    unit = EARTH_METRES if is_legacy else 1
    return Near(path, _place(operand), least * unit, most * unit)


def is_pair(value: Any) -> bool:
    return not _is_point_field(value) and read_pair(value) is not None


def distance(not_number: int = Mongo.BadValue, negative: int = Mongo.BadValue) -> Argument:
    return numeric(not_number).then(to_double).at_least(0, negative)


def _beside(key: str, number: int) -> Unfit:
    return Unfit(number, f"may have only {' and '.join(DISTANCES)} with it, not {show(key)}")


def _specifier(operand: Any) -> tuple[str, Any]:
    """Return an operand's one member. MongoDB reads an object's members as if they were an array."""
    members = operand.items() if isinstance(operand, dict) else ()
    match [(name, value) for name, value in members if name != "$uniqueDocs"]:
        case [(name, value)]:
            return name, [*value.values()] if isinstance(value, dict) else value
    return "", None


def _is_point_field(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"lat", "lon"}


def _pair(value: Any) -> Place:
    if (pair := read_pair(value)) is None or len(value) > 2:
        raise ValueError(f"{show(value)} is not a pair of numbers")
    return pair


def _corner(value: Any) -> Place:
    """A box may be open on a side, which an infinite number says."""
    if type(value) is list and len(value) == 2 and all(type(it) in NUMBERS for it in value):
        corner = Place(*map(to_double, value))
        return _pair(value) if any(map(math.isnan, corner)) else corner
    return _pair(value)


def _geometry(value: Any) -> Geometry:
    if _is_point_field(value):
        value = [value["lon"], value["lat"]]
    if (pair := read_pair(value)) is None or (type(value) is dict and "coordinates" in value):
        return read_geojson(value)
    if not pair.is_on_earth:
        raise not_a_place(value)
    return pair


def _place(value: Any) -> Place:
    if type(value) is dict and value.keys() == {"coordinates"}:
        value = value["coordinates"]
    if not isinstance(place := _geometry(value), Place):
        raise not_a_place(value)
    return place
