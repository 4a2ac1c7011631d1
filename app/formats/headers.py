"""This module finds the names of a table's columns.

They come from the option `columns`, from a header, or from a known layout that the rows prove. Without
one of those the file is refused: no column is ever named by its position alone.
"""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from app.formats.cells import unguarded
from app.formats.networks import geofeed, layouts
from app.formats.networks.names import LOCATORS, RANGE, plain
from app.formats.networks.ranges import is_place
from app.formats.rows import CellRows, Columns, Destination, unreadable
from app.formats.table import Grid, Line
from app.formats.text import checked
from schemas.errors import Problem
from schemas.extjson import show

_TITLE_ROWS = 30
_NUMBER, _FRACTION = re.compile(r"-?[0-9]+"), re.compile(r"-?[0-9]+\.[0-9]+")
_WORD, _WORDS = re.compile(r"\w[\w.-]{0,63}"), re.compile(r"\w[\w .()-]{0,63}")
_CODE = re.compile(r"""[\[\]{}]+,?|```.*|/[/*].*|<[/!?]?\w.*>""")
_COMMENT = ("#", ";", "//")


def named(grid: Grid, destination: Destination, is_known: Callable[[str], bool]) -> Columns:
    """`is_known` says whether a name is that of a field, or is given by `map`."""
    options = destination.options
    if options.columns:
        names = [name.strip() for name in options.columns.split(",")]
        stated = (grid.sample[0][0] - 1) if grid.sample else 0
        columns = _columns(grid, options.header_line or stated, names)
        columns.has_networks = RANGE.keys() <= set(names)
        return columns
    if line := options.header_line:
        header = next((row for row in grid.sample if row[0] == line), None)
        if header is None:
            raise unreadable(f"Line {line}, given as the header, holds nothing.", line)
        return _headed(grid, header)
    if destination.network_field and (networks := _of_networks(grid, destination, is_known)):
        return networks
    return _headed(grid, _header(grid, is_known, is_told=options.format is not None))


def _of_networks(
    grid: Grid, destination: Destination, is_known: Callable[[str], bool]
) -> Columns | None:
    """Return the columns of a geofeed, or of a table of networks that has no header."""
    key, is_told = destination.network_key, destination.options.format == "geofeed"
    rows = [row for row in grid.sample if not row[1][0].startswith(_COMMENT)]

    def names_networks(cells: list[str]) -> bool:
        named = sum(map(is_known, cells)) > 1 or not LOCATORS.isdisjoint(map(plain, cells))
        return named or (len(cells) > 1 if key is None else key in cells or "_id" in cells)

    for at, (number, cells) in enumerate(rows[:_TITLE_ROWS]):
        if is_place(cells[0]) or layouts.is_range(cells, key is not None):
            comments = [row for row in grid.sample if row[0] == number - 1 and row not in rows]
            if key is None and not is_told and comments and len(comments[0][1]) == len(cells) > 1:
                return _headed(grid, comments[0])
            is_known_kind = (
                key or is_told or _is_plain_geofeed(cells) or layouts.is_range(cells, False)
            )
            if not is_known_kind:
                raise _no_header((number, cells))
            return _by_layout(grid, rows[:at], rows[at:], is_told, names_networks)
        # Where any table is welcome, whatever stands above the first network is a header.
        if names_networks(cells) or not (key or is_told):
            is_geofeed = is_told or (key and geofeed.is_header(cells))
            return geofeed.read(grid, number, (number, cells)) if is_geofeed else None
    return geofeed.read(grid, 0, None) if is_told or (key and not rows) else None


def _is_plain_geofeed(cells: list[str]) -> bool:
    _, country, region, *_ = [*cells, "", ""]
    return country == country.upper() and (
        not region or bool(geofeed.REGION_CODE.fullmatch(region))
    )


def _by_layout(
    grid: Grid,
    above: list[Line],
    rows: list[Line],
    is_geofeed: bool,
    names_networks: Callable[[list[str]], bool],
) -> Columns:
    first, sample = rows[0][0], [cells for _, cells in rows]
    # A line that has several cells and adjoins the rows is a bad row, and any other is a title.
    if above and len(above[-1][1]) > 1 and above[-1][0] == first - 1:
        first -= 1
    if not is_geofeed and layouts.is_range(sample[0], True):
        if layout := layouts.proven(sample):
            read = grid.lines if grid.delimiter == "\t" else grid.rows
            columns = _columns(grid, first - 1, layout[1], partial(read, first - 1))
            columns.layout, columns.has_networks = layout[0], True
            return columns
    elif is_geofeed or layouts.mostly(sample, partial(geofeed.fits, max(map(len, sample)))):
        return geofeed.read(grid, first - 1, None)
    comments = [row for row in grid.sample if row[0] < first and row[1][0].startswith("#")]
    if comments and len(comments[-1][1]) > 1 and names_networks(comments[-1][1]):
        number, (name, *others) = comments[-1]
        return _headed(grid, (number, [name.lstrip("# "), *others]))
    raise _no_header(rows[0])


def _header(grid: Grid, is_known: Callable[[str], bool], is_told: bool) -> Line:
    """Find the header row, below any title. `is_told` says that the file is known to be a table."""
    top = grid.sample[:_TITLE_ROWS]
    best = max(top, key=lambda row: sum(map(is_known, set(row[1]))), default=(1, []))
    if not top or any(map(is_known, best[1])):
        return best
    widths = Counter(len(cells) for _, cells in grid.sample)
    width = max(widths, key=lambda width: (widths[width] if width > 1 else 0, width))
    if not is_told and grid.format != "xlsx":
        _require_table(grid.sample, width)
    for (number, cells), (following, _) in zip(top, [*top[1:], (0, [])], strict=True):
        if len(cells) >= width and not (cells[0].startswith("# ") and following):
            if _NUMBER.fullmatch(cells[0]) or any(map(_is_value, cells)):
                raise _no_header((number, cells))
            return number, cells
        if sum(map(bool, cells)) > 1 and following == number + 1 and not cells[0].startswith("#"):
            detail = "This line is narrower than the rows. Is it a title? Name the --header-line."
            raise unreadable(detail, number)
    raise unreadable("No header was found; name its line with --header-line.")


def _require_table(sample: list[Line], width: int) -> None:
    """Refuse text that is only taken for a table because any text can be."""
    firsts = [cells[0] for _, cells in sample]
    alone = (cells[0] for _, cells in sample if len(cells) == 1)
    is_table = sum(1 for cell in alone if _CODE.fullmatch(cell)) <= len(firsts) // 50
    if width == 1:
        has_sentences = any(cell.count(" ") > 2 for cell in firsts)
        is_name = (_WORD if has_sentences or len(firsts) < 3 else _WORDS).fullmatch(firsts[0])
        is_table = is_table and bool(is_name)
    if not is_table:
        raise unreadable(
            f"The file, which starts with {show(firsts[0], 60)}, is neither a table nor JSON. "
            "If it is a table, say so with --format csv.",
            sample[0][0],
        )


def _is_value(cell: str) -> bool:
    return bool(_FRACTION.fullmatch(cell)) or is_place(cell)


def _no_header(first: Line) -> Problem:
    number, cells = first
    detail = (
        f"The file has no header, and no layout that is known. Its first row is {show(cells, 300)}. "
        "Name the columns with --columns, or give the --header-line or the --format, such as geofeed."
    )
    return unreadable(detail, number)


def _headed(grid: Grid, header: Line) -> Columns:
    columns = _columns(grid, header[0], [unguarded(checked(name)) for name in header[1]])
    columns.header_line = header[0]
    return columns


def _columns(
    grid: Grid, after: int, names: list[str], rows: Callable[[], CellRows] | None = None
) -> Columns:
    return Columns(
        format=grid.format,
        encoding=grid.encoding,
        names=names,
        rows=rows or partial(grid.rows, after),
        delimiter=grid.delimiter,
        sample=[cell for number, cells in grid.sample if number > after for cell in cells],
    )
