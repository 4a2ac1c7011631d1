"""The keys of a 2dsphere index.

Longitude and latitude are each cut into 2^26 steps, and a place's *cell* is the two step numbers
with their bits interleaved. Every square of the quadtree over that grid is then one range of keys.
Squares shrink toward the poles, so a query near a pole needs more ranges.
"""

import math
from collections.abc import Iterator

from schemas.ordering import key_value, order_key
from schemas.values import Document
from storage.budget import check
from storage.query.filter.bounds import Ranges, union
from storage.query.filter.nodes import GeoWithin, Near
from storage.query.geo.regions import Box, Cap
from storage.query.geo.sphere import EARTH_METRES, Place, places_at
from storage.query.paths import Parts

_BITS = 26
_STEPS = 1 << _BITS
#: The most squares used to cover one box. More squares fit the box better, but each costs a seek.
_MAX_SQUARES = 24
_FIRST_RING_METRES = 500
#: This distance is an upper bound on the diagonal of a cell.
CELL_METRES = 1


def cell_keys(document: Document, parts: Parts) -> list[bytes]:
    return [order_key(_cell(*_steps(*place))) for place in places_at(document, parts)]


def cell_place(key: bytes) -> Place:
    """Return the corner of the cell that a key stands for."""
    bits = f"{int(key_value(key)):0{2 * _BITS}b}"
    return Place(int(bits[::2], 2) / _STEPS * 360 - 180, int(bits[1::2], 2) / _STEPS * 180 - 90)


def cover(area: GeoWithin | Near) -> Ranges:
    """Return ranges that hold the key of every place in an area."""
    return _cover(area.region.bounds())


def rings(near: Near, nearest: float) -> Iterator[tuple[float, float, Ranges]]:
    """Yield widening rings around a `$near`'s centre, starting at the distance `nearest`.

    Each ring is its inner and outer distance in metres, which form a half-open span, and the key
    ranges that cover it.
    """
    inner = max(near.least, nearest)
    width = max(_FIRST_RING_METRES, inner / 16)
    while inner <= min(near.most, math.pi * EARTH_METRES):
        outer = inner + width
        yield inner, outer, _cover(Cap(near.centre, min(outer, near.most) / EARTH_METRES).bounds())
        inner, width = outer, width * 2


def _cover(boxes: list[Box]) -> Ranges:
    ranges = []
    for box in boxes:
        check()
        (west, south), (east, north) = _steps(box.west, box.south), _steps(box.east, box.north)
        shift = 0
        while (east - west + 1) * (north - south + 1) > _MAX_SQUARES:
            west, south, east, north, shift = (
                west >> 1,
                south >> 1,
                east >> 1,
                north >> 1,
                shift + 1,
            )
        squares = (_cell(x, y) for x in range(west, east + 1) for y in range(south, north + 1))
        ranges += [(order_key(n << 2 * shift), order_key(n + 1 << 2 * shift)) for n in squares]
    return union(ranges)


def _steps(lon: float, lat: float) -> tuple[int, int]:
    x, y = (lon + 180) / 360 * _STEPS, (lat + 90) / 180 * _STEPS
    return int(min(max(x, 0), _STEPS - 1)), int(min(max(y, 0), _STEPS - 1))


def _cell(x: int, y: int) -> int:
    # Reading binary digits in base four puts a zero bit between each pair of them.
    return int(f"{x:b}", 4) << 1 | int(f"{y:b}", 4)
