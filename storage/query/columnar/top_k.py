"""Choosing how a scan ranks its rows, so that a sort with a limit decodes few of them."""

import math
from collections.abc import Sequence
from typing import Any

from bson.datetime_ms import DatetimeMS

from native.kernels import Top
from schemas.ordering import invert, key_value
from storage.codec.layout import Layout
from storage.query.columnar.columns import find_column
from storage.query.filter.nodes import Near
from storage.query.geo.sphere import EARTH_METRES

#: The kernel's trigonometry and Python's may differ in the last digits.
_SLACK_METRES = 0.5


def top_k_for(
    layout: Layout,
    sort: Sequence[tuple[str, int]],
    near: Near | None,
    after: bytes | None,
    size: int,
) -> Top | None:
    """Return a top-k ranking of the first `size` rows, or None if the kernel cannot rank them.

    `after` is the first sort key of the position at which the previous page ended.
    """
    path, direction = sort[0] if sort else (near.path if near else "", 1)
    column = find_column(layout, path) if path and size else None
    if column is None:
        return None
    floor: Any = None
    if after is not None:
        floor = key_value(invert(after) if direction < 0 else after)
        floor = -math.inf if floor is None else int(floor) if type(floor) is DatetimeMS else floor
        if not isinstance(floor, int | float):
            return None
        floor = float(floor) * direction
    if near and not near.is_flat and not sort and column.kind == "point":
        lat, lon = column.words
        centre = near.centre.lat, near.centre.lon
        return Top.by_distance((lat, lon), centre, EARTH_METRES, floor, size, _SLACK_METRES)
    if not sort or column.kind not in ("integer", "float64", "date", "bool"):
        return None
    return Top.by_value(column.words[0], column.bit, direction, floor, size)
