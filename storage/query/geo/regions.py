"""The regions of geospatial queries: boxes, spherical caps and polygons.

Each region tests exactly whether it contains a place, and gives bounding boxes for indexes and
scans to narrow by.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from storage.query.geo.sphere import Place

#: Bounding boxes are widened by about a centimetre, so that rounding loses no place on an edge.
_MARGIN_DEGREES = 1e-7
#: How far from an edge, in radians, a place still counts as on it.
_EDGE = 1e-15


@dataclass(frozen=True, slots=True)
class Box:
    """A range of longitudes and latitudes. As in MongoDB, it never crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    def contains(self, place: Place) -> bool:
        return self.west <= place.lon <= self.east and self.south <= place.lat <= self.north

    def bounds(self) -> list["Box"]:
        return [self]


@dataclass(frozen=True, slots=True)
class Cap:
    """A circle on the sphere: all the places within an angle of its centre."""

    centre: Place
    radians: float

    def contains(self, place: Place) -> bool:
        return self.centre.angle(place) <= self.radians

    def bounds(self) -> list[Box]:
        lon, lat = self.centre
        reach = math.degrees(min(self.radians, math.pi)) + _MARGIN_DEGREES
        south, north = lat - reach, lat + reach
        if south <= -90 or north >= 90:  # The cap holds a pole, and so every longitude.
            return [Box(-180, south, 180, north)]
        ratio = math.sin(math.radians(reach)) / math.cos(math.radians(lat))
        half = math.degrees(math.asin(min(ratio, 1))) + _MARGIN_DEGREES
        boxes = (Box(lon - half + turn, south, lon + half + turn, north) for turn in (-360, 0, 360))
        return [box for box in boxes if box.east >= -180 and box.west <= 180]


class Ring:
    """A closed line of geodesic edges, around the smaller of the two areas that it divides."""

    def __init__(self, corners: Sequence[Place]) -> None:
        """The last of `corners` must repeat the first."""
        self._vectors: NDArray[Any] = np.array([corner.vector() for corner in corners])
        x, y, z = self._vectors[1:].sum(axis=0).tolist()
        centre = Place(
            math.degrees(math.atan2(y, x)), math.degrees(math.atan2(z, math.hypot(x, y)))
        )
        radians = max(map(centre.angle, corners))
        # A cap that holds the corners is sure to hold the edges only if it is smaller than a
        # hemisphere. Otherwise the whole sphere is used as the bound.
        self.cap = Cap(centre, radians + 1e-9 if radians < math.pi / 2 - 1e-6 else math.pi)

    def side(self, place: Place) -> int:
        """Return 1 inside, 0 on an edge and -1 outside.

        The triangles from the place's antipode to each edge add up to the area of the side that the
        place is not on. That is over half the sphere exactly when the place is on the smaller side.
        """
        if not self.cap.contains(place):
            return -1
        x, y, z = point = place.vector()
        offsets = self._vectors - point
        starts, ends = offsets[:-1], offsets[1:]
        across = ((starts @ np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])) * ends).sum(axis=1)
        along = (starts * ends).sum(axis=1)
        if ((np.abs(across) <= _EDGE * np.abs(ends - starts).sum(axis=1)) & (along <= 0)).any():
            return 0
        return 1 if abs(np.arctan2(across, along).sum()) > math.pi else -1


@dataclass(frozen=True, slots=True)
class Polygons:
    #: Each polygon is its outer ring, followed by its holes.
    polygons: tuple[tuple[Ring, ...], ...]

    def contains(self, place: Place) -> bool:
        return any(
            outer.side(place) >= 0 and all(hole.side(place) <= 0 for hole in holes)
            for outer, *holes in self.polygons
        )

    def bounds(self) -> list[Box]:
        return [box for outer, *_ in self.polygons for box in outer.cap.bounds()]


Region: TypeAlias = Box | Cap | Polygons
