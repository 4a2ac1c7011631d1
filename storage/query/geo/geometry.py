"""Reading a place or a shape from a value: a `point` field, a pair of numbers, or GeoJSON."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

from native.kernels import Shape
from schemas.extjson import show
from schemas.values import Document, Point
from storage.budget import check, paced
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.geo.sphere import Place
from storage.query.paths import Parts, reach

Geometry: TypeAlias = Place | Shape

#: No time limit can interrupt the work on one line or polygon, so this bounds its places.
MAX_CORNERS = 100_000
_USUAL_SYSTEMS = ("urn:ogc:def:crs:OGC:1.3:CRS84", "EPSG:4326")
#: In this system a polygon is what lies on the left of its ring, which may be most of the earth.
_WOUND_SYSTEM = "urn:x-mongodb:crs:strictwinding:EPSG:4326"


def read_pair(value: Any) -> Place | None:
    """Read the first two members of an array or an object, if they are finite numbers."""
    if type(value) is Point:
        return Place(value["lon"], value["lat"])
    pair = (
        value[:2]
        if type(value) is list
        else [*islice(value.values(), 2)]
        if type(value) is dict
        else ()
    )
    if len(pair) < 2 or type(pair[0]) not in NUMBERS or type(pair[1]) not in NUMBERS:
        return None
    x, y = to_double(pair[0]), to_double(pair[1])
    return Place(x, y) if math.isfinite(x) and math.isfinite(y) else None


def read_geojson(value: Any) -> Geometry:
    """Read a GeoJSON geometry, or raise a ValueError whose message gives the reason."""
    if type(value) is not dict:
        raise ValueError(f"a geometry is an object, not {show(value)}")
    is_wound = _is_wound(value)
    if value.get("type") == "Point":
        return _place(value.get("coordinates"))
    parts = _Parts()
    is_collection = value.get("type") == "GeometryCollection"
    for geometry in _several(value.get("geometries")) if is_collection else [value]:
        parts.add(geometry)
    return Shape(parts.points, parts.lines, parts.polygons, is_wound, check)


def read_stored(value: Any) -> Geometry | None:
    """Return the place or shape that a stored value is, if it is one."""
    if (
        type(value) is not dict
        or "type" not in value
        or not value.keys() & {"coordinates", "geometries"}
    ):
        return read_pair(value)
    try:
        return None if _is_wound(value) else read_geojson(value)
    except ValueError:
        return None


def geometries_at(document: Document, parts: Parts) -> Iterator[tuple[Geometry, Any]]:
    """Yield each place or shape at a path, with the value that it was read from."""
    for value in reach(document, parts):
        check()
        if (geometry := read_stored(value)) is not None:
            yield geometry, value


@dataclass(slots=True)
class _Parts:
    points: list[Place] = field(default_factory=list)
    lines: list[list[Place]] = field(default_factory=list)
    polygons: list[list[list[Place]]] = field(default_factory=list)

    def add(self, geometry: Any) -> None:
        kind = geometry.get("type") if type(geometry) is dict else None
        if type(kind) is not str or (single := kind.removeprefix("Multi")) not in (
            "Point",
            "LineString",
            "Polygon",
        ):
            raise ValueError(
                f"{show(geometry)} is no GeoJSON point, line or polygon, nor several of one"
            )
        coordinates = geometry.get("coordinates")
        for part in paced([coordinates] if single == kind else _several(coordinates)):
            if single == "Point":
                self.points.append(_place(part))
            elif single == "LineString":
                self.lines += _paths([part])
            else:
                self.polygons.append(_paths(_several(part)))


def _paths(paths: list[Any]) -> list[list[Place]]:
    if sum(len(_several(path)) for path in paths) > MAX_CORNERS:
        raise ValueError(f"a line or a polygon has at most {MAX_CORNERS:,} places")
    return [[_place(_several(corner)) for corner in paced(path)] for path in paths]


def _several(value: Any) -> list[Any]:
    if type(value) is not list or not value:
        raise ValueError(f"a geometry needs an array that is not empty in place of {show(value)}")
    return value


def _place(value: Any) -> Place:
    if (place := read_pair(value)) is None or not place.is_on_earth:
        raise not_a_place(value)
    return place


def not_a_place(value: Any) -> ValueError:
    return ValueError(
        f"{show(value)} is not a place: expected a longitude within ±180, then a latitude within ±90"
    )


def _is_wound(geometry: Document) -> bool:
    if "crs" not in geometry:
        return False
    match geometry:
        case {"crs": {"type": "name", "properties": {"name": name}}}:
            if name in _USUAL_SYSTEMS:
                return False
            rings = geometry.get("coordinates") if geometry.get("type") == "Polygon" else None
            if name == _WOUND_SYSTEM and type(rings) is list and len(rings) == 1:
                return True
    raise ValueError(f"a crs names {' or '.join(_USUAL_SYSTEMS)}, or {_WOUND_SYSTEM} for one ring")
