"""The regions of geospatial queries, on the plane and on the sphere.

Each region tests exactly whether a place or a shape matches it, and gives bounding boxes for indexes
and scans to narrow by. As in MongoDB, only places match the regions on the plane.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import TypeAlias

import numpy as np

from native.kernels import Shape
from storage.budget import check
from storage.query.geo.geometry import Geometry
from storage.query.geo.sphere import Place

#: Bounding boxes are widened by about a centimetre, so that rounding loses no place on an edge.
_MARGIN_DEGREES = 1e-7


@dataclass(frozen=True, slots=True)
class Box:
    """A range of longitudes and latitudes. As in MongoDB, it never crosses the antimeridian."""

    west: float
    south: float
    east: float
    north: float

    def matches(self, it: Geometry) -> bool:
        return (
            type(it) is Place
            and self.west <= it.lon <= self.east
            and self.south <= it.lat <= self.north
        )

    def bounds(self) -> list["Box"]:
        return [self]


@dataclass(frozen=True, slots=True)
class Circle:
    """A circle on the plane."""

    centre: Place
    radius: float

    def matches(self, it: Geometry) -> bool:
        return type(it) is Place and math.dist(self.centre, it) <= self.radius

    def bounds(self) -> list[Box]:
        x, y = self.centre
        reach = self.radius + _MARGIN_DEGREES * max(1, self.radius, abs(x), abs(y))
        return [Box(x - reach, y - reach, x + reach, y + reach)]


class Outline:
    """A polygon on the plane, with its edges. It may cross itself."""

    def __init__(self, corners: Sequence[Place]) -> None:
        self._corners = np.array([*corners, corners[0]]).T
        self._box = Box(*self._corners.min(axis=1).tolist(), *self._corners.max(axis=1).tolist())

    def matches(self, it: Geometry) -> bool:
        """A place is inside if a ray from it to the east crosses an odd number of edges."""
        if not (isinstance(it, Place) and self._box.matches(it)):
            return False
        with np.errstate(all="ignore"):
            x, y = self._corners[0] - it.lon, self._corners[1] - it.lat
            across, along = x[:-1] * y[1:] - y[:-1] * x[1:], x[:-1] * x[1:] + y[:-1] * y[1:]
        crossed = ((y[:-1] > 0) != (y[1:] > 0)) & ((across > 0) == (y[1:] > 0))
        return bool(crossed.sum() % 2 or ((across == 0) & (along <= 0)).any())

    def bounds(self) -> list[Box]:
        return [self._box]


@dataclass(frozen=True, slots=True)
class Cap:
    """A circle on the sphere: all the places within an angle of its centre."""

    centre: Place
    radians: float

    def matches(self, it: Geometry) -> bool:
        if isinstance(it, Place):
            return it.is_on_earth and self.centre.angle(it) <= self.radians
        lon, lat = self.centre
        return math.pi - it.angle((lon - math.copysign(180, lon), -lat)) <= self.radians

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


@dataclass(frozen=True, slots=True)
class Inside:
    """Everything that lies wholly in the polygons of a shape."""

    shape: Shape

    def matches(self, it: Geometry) -> bool:
        if isinstance(it, Place):
            return it.is_on_earth and self.shape.covers(it, 2)
        return self.shape.encloses(it, check)

    def bounds(self) -> list[Box]:
        return bounds_of(self.shape)


class Meeting(Inside):
    """Everything that has a point in common with a shape."""

    def matches(self, it: Geometry) -> bool:
        if isinstance(it, Place):
            return it.is_on_earth and self.shape.covers(it, 0)
        return self.shape.meets(it, check)


def bounds_of(shape: Shape) -> list[Box]:
    boxes = list(starmap(Box, shape.bounds()))
    # A place on the antimeridian has two longitudes.
    seams = [(-lon, box) for box in boxes for lon in (box.west, box.east) if abs(lon) == 180]
    return boxes + [Box(lon, box.south, lon, box.north) for lon, box in seams]


Region: TypeAlias = Box | Circle | Outline | Cap | Inside
