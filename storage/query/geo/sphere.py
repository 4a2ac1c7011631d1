"""Places, and distances between them on MongoDB's sphere."""

import math
from typing import NamedTuple

EARTH_METRES = 6_378_100


class Place(NamedTuple):
    """A longitude and a latitude. On a plane these are any x and y."""

    lon: float
    lat: float

    @property
    def is_on_earth(self) -> bool:
        return -180 <= self.lon <= 180 and -90 <= self.lat <= 90

    def angle(self, other: "Place") -> float:
        """Return the distance in radians, by a formula that is accurate both near and far."""
        lat, other_lat = math.radians(self.lat), math.radians(other.lat)
        turn = math.radians(other.lon - self.lon)
        sin, cos = math.sin(other_lat), math.cos(other_lat)
        north = math.cos(lat) * sin - math.sin(lat) * cos * math.cos(turn)
        along = math.sin(lat) * sin + math.cos(lat) * cos * math.cos(turn)
        return math.atan2(math.hypot(cos * math.sin(turn), north), along)
