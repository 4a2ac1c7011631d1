"""The keys of a 2dsphere or 2d index. The two differ only in the area that their grid spans.

Each axis is cut into 2^26 steps, and a place's *cell* is the two step numbers with their bits
interleaved. Every square of the quadtree over that grid is then one range of keys. A place's key is the
number of its cell. A line or a polygon is covered by a few squares, and has a key for each: the number
of the square's first cell, plus a half.

So a query covers its area with squares too, and reads their ranges. That finds the places, and the
shapes with squares that are no larger. It then looks up the key of each larger square around them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self, TypeAlias

from msgspec.structs import replace

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import IndexDefinition
from schemas.ordering import key_value, order_key
from schemas.values import Document
from storage.budget import check
from storage.query.filter.bounds import Ranges, points, union
from storage.query.filter.nodes import GeoTest, Near
from storage.query.geo.geometry import geometries_at
from storage.query.geo.regions import Box, bounds_of
from storage.query.geo.sphere import EARTH_METRES, Place
from storage.query.paths import Parts

#: A square is its first cell, and the logarithm of the cells along its side.
_Square: TypeAlias = tuple[int, int]

_BITS = 26
_STEPS = 1 << _BITS
#: These are the sizes of a query's squares, and the most that cover one box. More squares fit the box
#: better, but each costs a seek.
_QUERY_SQUARES = range(_BITS + 1), 24
#: A shape's squares come in few sizes, because each size costs every query a seek.
_SHAPE_SQUARES = range(8, _BITS + 1, 2), 9
#: The first ring is this share of the farthest distance, which is 500 metres on the sphere.
_FIRST_RING = 1 / 40_000
_METRES_IN_DEGREE = math.radians(EARTH_METRES)
_OUT_OF_BOUNDS = 13027


@dataclass(frozen=True, slots=True)
class Grid:
    area: Box
    #: A 2d index refuses a place outside its area. A 2dsphere index puts it in the nearest cell.
    is_flat: bool

    @classmethod
    def of(cls, index: IndexDefinition) -> Self | None:
        kinds = [kind for _, kind in index.keys]
        if "2d" in kinds:
            low, high = index.span
            return cls(Box(low, low, high, high), True)
        return cls(Box(-180, -90, 180, 90), False) if "2dsphere" in kinds else None

    def keys(self, parts: Parts, document: Document) -> list[bytes]:
        keys: set[float] = set()
        for it, value in geometries_at(document, parts):
            if not isinstance(it, Place):
                keys.update(
                    first + 0.5 for first, _ in self._squares(bounds_of(it), *_SHAPE_SQUARES)
                )
            elif self.is_flat and not self.area.matches(it):
                detail = (
                    f"{show(value)} is outside a 2d index's {self.area.west} to {self.area.east}."
                )
                raise Problem(Code.INVALID_DOCUMENT, detail).numbered(_OUT_OF_BOUNDS)
            else:
                keys.add(_cell(*self._steps(*it)))
        return list(map(order_key, keys))

    def cover(self, test: GeoTest | Near) -> Ranges:
        """Return ranges that hold a key of every place and shape that passes a test."""
        squares = set(self._squares(test.region.bounds(), *_QUERY_SQUARES))
        around = {
            first >> 2 * larger << 2 * larger
            for first, size in squares
            for larger in _SHAPE_SQUARES[0]
            if larger > size
        }
        inside = [(order_key(first), order_key(first + 4**size)) for first, size in squares]
        return union(inside, points(order_key(first + 0.5) for first in around))

    def rings(self, near: Near, nearest: float) -> Iterator[tuple[float, float, Ranges]]:
        """Yield widening rings around a `$near`'s centre, starting at the distance `nearest`.

        Each ring is its inner and outer distance, which form a half-open span, and the key ranges that
        cover it.
        """
        farthest = math.pi * EARTH_METRES
        if near.is_flat:
            farthest = math.dist(near.centre, (self.area.west, self.area.south)) + self._diagonal
        inner = max(near.least, nearest)
        width = max(farthest * _FIRST_RING, inner / 16)
        while inner <= min(near.most, farthest) and inner < math.inf:
            outer = inner + width
            yield inner, outer, self.cover(replace(near, most=min(outer, near.most)))
            inner, width = outer, width * 2

    def may_be_between(self, key: bytes, near: Near, inner: float, outer: float) -> bool:
        """Say from its key alone whether a place or a shape may be in a ring."""
        if (cell := key_value(key)) % 1:
            return True
        bits, area = f"{int(cell):0{2 * _BITS}b}", self.area
        corner = Place(
            area.west + int(bits[::2], 2) / _STEPS * (area.east - area.west),
            area.south + int(bits[1::2], 2) / _STEPS * (area.north - area.south),
        )
        slack = 2 * self._diagonal / _STEPS
        if near.is_flat:
            return inner - slack <= math.dist(near.centre, corner) <= outer + slack
        slack *= _METRES_IN_DEGREE
        return inner - slack <= near.centre.angle(corner) * EARTH_METRES <= outer + slack

    @property
    def _diagonal(self) -> float:
        return math.hypot(self.area.east - self.area.west, self.area.north - self.area.south)

    def _squares(self, boxes: list[Box], sizes: range, most: int) -> Iterator[_Square]:
        """Cover each box with the smallest squares of which no more than `most` are needed."""
        for box in boxes:
            check()
            (west, south), (east, north) = (
                self._steps(box.west, box.south),
                self._steps(box.east, box.north),
            )
            for size in sizes:
                xs, ys = (
                    range(west >> size, (east >> size) + 1),
                    range(south >> size, (north >> size) + 1),
                )
                if len(xs) * len(ys) <= most:
                    yield from ((_cell(x, y) << 2 * size, size) for x in xs for y in ys)
                    break

    def _steps(self, lon: float, lat: float) -> tuple[int, int]:
        area = self.area
        x = (lon - area.west) / (area.east - area.west) * _STEPS
        y = (lat - area.south) / (area.north - area.south) * _STEPS
        return int(min(max(x, 0), _STEPS - 1)), int(min(max(y, 0), _STEPS - 1))


def _cell(x: int, y: int) -> int:
    # Reading binary digits in base four puts a zero bit between each pair of them.
    return int(f"{x:b}", 4) << 1 | int(f"{y:b}", 4)
