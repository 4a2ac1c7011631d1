"""This module reads geofeeds (RFC 8805): `prefix,country,region,city,postal`, with `#` comments.

The RFC has no header row. If a publisher adds one, that header decides which column is which.
"""

import re

from app.formats.networks.names import ALIASES, NETWORK, plain
from app.formats.rows import CellRows, Columns, bad_row
from app.formats.table import Grid, Line

REGION_CODE = re.compile(r"[a-z]{2}-[a-z0-9]{1,3}", re.I)

_NAMES = ["network", "country_code", "region", "nearest_city", "postal_code"]
_FIELDS = (NETWORK, *_NAMES[1:])
_FIELD_OF = {name: field for field in _FIELDS for name in ALIASES[field]}
_COUNTRY = re.compile(r"([A-Za-z]{2}|None)?\s*(#.*)?")
_SHORT_REGION = re.compile(r"([A-Za-z]{2}-)?[A-Za-z0-9]{0,3}\s*(#.*)?")


def fits(width: int, cells: list[str]) -> bool:
    """Return whether a row that starts with a network has a geofeed's shape.

    Some publishers write a region's name in place of its code. Then the file's `width` must leave room
    for a city, since free text after a country could be anything.
    """
    _, country, region, *_ = [*cells, "", ""]
    has_region = _SHORT_REGION.fullmatch(region) or (country and width > 3)
    return "#" in cells[0] or bool(_COUNTRY.fullmatch(country) and ("#" in country or has_region))


def is_header(cells: list[str]) -> bool:
    fields = [_FIELD_OF.get(plain(cell)) for cell in cells]
    return all(fields) and set(_FIELDS[:2]) <= set(fields)


def read(grid: Grid, after: int, header: Line | None) -> Columns:
    names = header[1] if header else _NAMES
    regions = [at for at, name in enumerate(names) if _FIELD_OF.get(plain(name)) == "region"]

    def rows() -> CellRows:
        for number, cells in grid.lines(after, has_comments=True):
            for at in regions:
                if at < len(cells) and type(region := cells[at]) is str:
                    is_code = REGION_CODE.fullmatch(region)
                    cells[at] = (
                        "" if region.upper() == "ZZ" else region.upper() if is_code else region
                    )
            is_open = any(type(it) is str and it[:1] == '"' and it.count('"') == 1 for it in cells)
            yield (
                number,
                bad_row("A quotation mark is not closed on its line.") if is_open else cells,
            )

    return Columns(
        format="geofeed", encoding=grid.encoding, has_networks=True, names=names, rows=rows
    )
