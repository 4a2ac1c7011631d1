"""Places, and distances between them on MongoDB's sphere."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from bson import Int64

from schemas.values import Document, Point
from storage.query.paths import Parts, reach

EARTH_METRES = 6_378_100
_NUMBERS = (int, float, Int64)


class Place(NamedTuple):
    lon: float
    lat: float

    def vector(self) -> tuple[float, float, float]:
        lon, lat = math.radians(self.lon), math.radians(self.lat)
        return math.cos(lat) * math.cos(lon), math.cos(lat) * math.sin(lon), math.sin(lat)

    def angle(self, other: "Place") -> float:
        """Return the distance in radians, by a formula that is accurate both near and far."""
        lat, other_lat = math.radians(self.lat), math.radians(other.lat)
        turn = math.radians(other.lon - self.lon)
        sin, cos = math.sin(other_lat), math.cos(other_lat)
        north = math.cos(lat) * sin - math.sin(lat) * cos * math.cos(turn)
        along = math.sin(lat) * sin + math.cos(lat) * cos * math.cos(turn)
        return math.atan2(math.hypot(cos * math.sin(turn), north), along)


def read_place(value: Any) -> Place | None:
    """Read a `point` field, a GeoJSON Point or a [lon, lat] pair. Anything else gives None."""
    if type(value) is Point:
        return Place(value["lon"], value["lat"])
    if type(value) is dict and value.get("type") == "Point":
        value = value.get("coordinates")
    if type(value) is list and len(value) >= 2 and all(type(n) in _NUMBERS for n in value):
        lon, lat = value[:2]
        if -180 <= lon <= 180 and -90 <= lat <= 90:
            return Place(lon, lat)
    return None


def places_at(document: Document, parts: Parts) -> Iterator[Place]:
    return filter(None, map(read_place, reach(document, parts)))
