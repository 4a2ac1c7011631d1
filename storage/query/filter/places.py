"""Parsing the operands of `$geoWithin`, `$near` and `$nearSphere`.

A bad operand raises a ValueError whose message gives the reason.
"""

import math
from typing import Any

from schemas.extjson import show
from storage.budget import check
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.filter.nodes import Near
from storage.query.geo.regions import Box, Cap, Polygons, Region, Ring
from storage.query.geo.sphere import EARTH_METRES, Place, read_place

DISTANCES = ("$minDistance", "$maxDistance")


def parse_region(operand: Any) -> Region:
    match operand if isinstance(operand, dict) and len(operand) == 1 else None:
        case {"$box": [[x1, y1], [x2, y2]]}:
            (west, east), (south, north) = (
                sorted(map(_number, (x1, x2))),
                sorted(map(_number, (y1, y2))),
            )
            return Box(west, south, east, north)
        case {"$centerSphere": [centre, radians]}:
            return Cap(place(centre), distance(radians))
        case {"$geometry": {"crs": _}}:
            raise ValueError("a geometry's crs is not supported")
        case {"$geometry": {"type": "Polygon", "coordinates": rings}}:
            return Polygons((_polygon(rings),))
        case {"$geometry": {"type": "MultiPolygon", "coordinates": [_, *_] as polygons}}:
            return Polygons(tuple(map(_polygon, polygons)))
    raise ValueError(
        "$geoWithin takes $box, $centerSphere, or a $geometry that is a Polygon or MultiPolygon, "
        f"not {show(operand)}"
    )


def parse_near(name: str, path: str, operators: dict[str, Any]) -> Near:
    """Parse `$near` or `$nearSphere`.

    `operators` is the field's whole condition, because `$minDistance` and `$maxDistance` may be
    siblings of the operator.
    """
    operand = operators[name]
    limits = {key: value for key, value in operators.items() if key != name}
    unit = 1
    if isinstance(operand, dict) and "$geometry" in operand:
        limits |= {key: value for key, value in operand.items() if key != "$geometry"}
        operand = operand["$geometry"]
    elif type(operand) is list and limits:
        # In MongoDB's legacy form, `$nearSphere` measures in radians and `$near` in planar degrees.
        if name == "$near":
            raise ValueError(
                "$near with a bare pair would measure in degrees; give a $geometry for metres"
            )
        unit = EARTH_METRES
    if extra := [key for key in limits if key not in DISTANCES]:
        raise ValueError(
            f"{name} may have only {' and '.join(DISTANCES)} with it, not {show(extra[0])}"
        )
    least, most = limits.get("$minDistance", 0), limits.get("$maxDistance", math.inf)
    return Near(path, place(operand), distance(least) * unit, distance(most) * unit)


def place(value: Any) -> Place:
    as_field = isinstance(value, dict) and value.keys() == {"lat", "lon"}
    found = read_place([value["lon"], value["lat"]] if as_field else value)
    if found is None:
        raise ValueError(
            f"{show(value)} is not a place: expected a longitude within ±180, then a latitude within ±90"
        )
    return found


def distance(value: Any) -> float:
    if (number := _number(value)) < 0:
        raise ValueError(f"a distance cannot be {show(value)}")
    return number


def _number(value: Any) -> float:
    if type(value) not in NUMBERS or math.isnan(to_double(value)):
        raise ValueError(f"{show(value)} is not a number")
    return to_double(value)


def _polygon(rings: Any) -> tuple[Ring, ...]:
    if type(rings) is not list or not rings:
        raise ValueError(f"a polygon is an array of rings, not {show(rings)}")
    return tuple(map(_ring, rings))


def _ring(corners: Any) -> Ring:
    check()
    places = list(map(place, corners)) if type(corners) is list else []
    if len(set(places)) < 3 or places[0] != places[-1]:
        raise ValueError(
            f"a ring has three or more corners and ends where it starts, unlike {show(corners)}"
        )
    return Ring(places)
