"""The rows that could be among the first of a sort, found without decoding any.

Each row gets a rank: a double that never falls as the row's position rises. Rows that rank above the
best so far cannot lead, so a sort with a limit decodes little more than it returns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bson.datetime_ms import DatetimeMS
from numpy.typing import NDArray

from schemas.keys import key_value
from schemas.ordering import invert
from storage.codec.layout import Layout
from storage.query.columns import Mask, find_column
from storage.query.geo.kernels import distances
from storage.query.nodes import Near

Ranks = NDArray[np.float64]

#: numpy's trigonometry and Python's may differ in the last digits.
_SLACK_METRES = 0.5


class Leaders:
    def __init__(
        self, rank: Callable[[bytes], Ranks], floor: float | None, size: int, slack: float
    ) -> None:
        """`floor` is the rank at which the last page ended."""
        self._rank = rank
        self._floor = floor
        self._size = size
        self._slack = slack
        self._best: Ranks = np.empty(0)

    def narrow(self, rows: bytes, mask: Mask) -> Mask:
        ranks, sure = self._rank(rows), mask
        if self._floor is not None:
            # A row that ties with the floor may have been given already, so it takes no place.
            sure = mask & (ranks > self._floor + self._slack)
            mask = mask & (ranks >= self._floor - self._slack)
        self._best = np.concatenate((self._best, ranks[sure]))
        if len(self._best) < self._size:
            return mask
        self._best = np.partition(self._best, self._size - 1)[: self._size]
        return mask & (ranks <= float(self._best[-1]) + self._slack)


def leaders_for(
    layout: Layout,
    sort: Sequence[tuple[str, int]],
    near: Near | None,
    after: bytes | None,
    size: int,
) -> Leaders | None:
    """`after` is the first key of the last page's position. Returns None if rows have no rank."""
    path, direction = sort[0] if sort else (near.path if near else "", 1)
    column = find_column(layout, path) if path and size else None
    if column is None:
        return None
    floor: Any = None
    if after is not None:
        floor = key_value(invert(after) if direction < 0 else after)
        floor = -np.inf if floor is None else int(floor) if type(floor) is DatetimeMS else floor
        if not isinstance(floor, int | float):
            return None
        floor = float(floor) * direction
    if near and not sort and column.kind == "point":
        return Leaders(
            lambda rows: distances(near, *column.values(rows)), floor, size, _SLACK_METRES
        )
    if not sort or column.kind not in ("integer", "float64", "date", "bool"):
        return None

    def rank(rows: bytes) -> Ranks:
        values = column.values(rows)[0].astype(np.float64)
        return np.where(column.present(rows), values, -np.inf) * direction

    return Leaders(rank, floor, size, 0)
