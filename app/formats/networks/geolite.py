"""GeoLite2's CSV files: *blocks* of networks, which refer to *locations* by their `geoname_id`."""

import sys
from dataclasses import replace
from typing import Any

from app.formats.networks.names import plain
from app.formats.rows import CellRows, Columns, bad_row, unreadable
from app.formats.table import Grid
from schemas.errors import Problem
from schemas.extjson import show
from storage import budget

_ID = "geonameid"
#: The locations are held in memory. GeoLite2 has about 100,000.
_MAX_LOCATIONS = 1_000_000


def is_locations(grid: Grid) -> bool:
    names = set(map(plain, grid.sample[0][1])) if grid.sample else set()
    return {_ID, "localecode"} <= names or (
        {_ID, "countryisocode"} <= names and "network" not in names
    )


class Locations:
    def __init__(self, grid: Grid) -> None:
        line, self._names = grid.sample[0]
        at = list(map(plain, self._names)).index(_ID)
        self._cells: dict[str, list[str]] = {}
        for _, cells in grid.rows(line):
            budget.check()
            if len(cells) > at:
                id = str(cells.pop(at))
                self._cells[id] = [sys.intern(str(cell)) for cell in cells]
            if len(self._cells) > _MAX_LOCATIONS:
                raise unreadable(f"There may be at most {_MAX_LOCATIONS} locations.")
        self._names = self._names[:at] + self._names[at + 1 :]

    def joined(self, blocks: Columns) -> Columns:
        """Return a table of blocks, with the columns of its locations in place of their id."""
        names = list(map(plain, blocks.names))
        if _ID not in names:
            return blocks
        at, width = names.index(_ID), len(names)
        own = blocks.names[:at] + blocks.names[at + 1 :]

        def rows() -> CellRows:
            for number, cells in blocks.rows():
                if isinstance(cells, Problem) or not cells or cells == blocks.names:
                    yield number, [] if cells == blocks.names else cells
                elif len(cells) > width:
                    yield number, bad_row("The row has more cells than the header.")
                else:
                    yield number, self._located(cells + [""] * (width - len(cells)), at)

        return replace(blocks, names=own + self._names, rows=rows, layout="GeoLite2")

    def _located(self, cells: list[Any], at: int) -> list[Any] | Problem:
        """Take a block's `geoname_id` out of its cells, and add those of that location, if it has one."""
        if (id := str(cells.pop(at))) in self._cells:
            return cells + self._cells[id]
        return bad_row(f"The locations have no geoname_id {show(id)}.") if id else cells
