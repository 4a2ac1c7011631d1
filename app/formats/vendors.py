"""This module maps the columns of vendors' IP databases to the fields of the `geo` schema."""

import re
from collections.abc import Iterator

from app.formats.table import Line, Table
from native.kernels import Network
from schemas.errors import Code, Problem
from schemas.networks import parse_address
from schemas.values import Document

KEY, START, END, GEONAME = "$key", "$start", "$end", "$geoname"

#: This lists the names that headers use for each field, best first and in their `plain` form.
ALIASES = {
    KEY: ("cidr", "network", "prefix", "ipprefix", "subnet", "iprange", "ip"),
    START: ("startip", "ipstart", "ipfrom", "iprangestart", "firstip", "start", "from"),
    END: ("endip", "ipend", "ipto", "iprangeend", "lastip", "end", "to"),
    GEONAME: ("geonameid",),
    "country_code": ("countrycode", "countryisocode", "alpha2code", "cc", "country"),
    "region": (
        "region",
        "regionname",
        "regioncode",
        "subdivision1name",
        "subdivision",
        "stateprov",
        "state",
    ),
    "nearest_city": ("nearestcity", "city", "cityname"),
    "postal_code": ("postalcode", "postal", "postcode", "zipcode", "zip"),
    "position.lat": ("latitude", "lat"),
    "position.lon": ("longitude", "lon", "lng"),
    "radius": ("accuracyradius",),
}
NAMES = frozenset(alias for aliases in ALIASES.values() for alias in aliases)

_ADDRESS = re.compile(r"[0-9]+(\.[0-9]+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", re.IGNORECASE)
_NUMBER = re.compile(r"[0-9]{1,39}")
_POSTCODE = re.compile(r"-?|(?=.*[0-9])[-0-9A-Z ]{2,10}")
_DB_IP_CITY = ["start", "end", "continent", "country", "state", "city", "lat", "lon"]
_IP2LOCATION = ["from", "to", "country_code", "country_name", "region", "city", "lat", "lon"]


def plain(name: str) -> str:
    """Reduce a column's name to its letters and digits in lower case, for comparison."""
    return "".join(filter(str.isalnum, name)).lower()


def implied_header(table: Table) -> Line | None:
    """Return the column names of a vendor's file of address ranges that has no header.

    The names come with the number of the line before the first range. Any other file gives None.
    """
    for number, cells in table.sample[:30]:
        if sum(plain(cell) in NAMES for cell in cells) > 1 and not _is_range(cells):
            break
        if _is_range(cells):
            rows = [row for _, row in table.sample]
            if not _NUMBER.fullmatch(cells[0]):
                return number - 1, _DB_IP_CITY if max(map(len, rows)) > 3 else [
                    "start",
                    "end",
                    "country",
                ]
            postcodes = all(_POSTCODE.fullmatch(row[8]) for row in rows if len(row) > 8)
            return number - 1, [*_IP2LOCATION, *["zip"] * postcodes]
    return None


def networks_between(start: str, end: str) -> list[Network]:
    """Split a range of addresses, given as text or as integers, into exact networks."""
    if _NUMBER.fullmatch(start) and _NUMBER.fullmatch(end):
        first, last = int(start), int(end)
        version = 4 if last >> 32 == 0 else 6
    else:
        low, high = parse_address(start), parse_address(end)
        version, first, last = low.version, low.address, high.address
        if version != high.version:  # An IPv4 address has its place among the IPv6 ones.
            first, last = (n.address | (0xFFFF << 32) * (n.version == 4) for n in (low, high))
            version = 6 if ":" in start and ":" in end else 0
    if not version or first > last or last >> 128:
        raise Problem(Code.INVALID_ROW, f"{start!r} to {end!r} is not a range of addresses.")
    return list(_split(version, first, last))


def forget_unknowns(document: Document) -> None:
    if str(document.get("country_code", "ZZ")).upper() == "ZZ":
        document.pop("country_code", None)
        if document.get("position") == {"lat": 0, "lon": 0}:
            del document["position"]


def is_locations(table: Table) -> bool:
    """Return whether a table is GeoLite2's locations file, which its blocks files refer to."""
    names = set(map(plain, table.sample[0][1])) if table.sample else set()
    return {"geonameid", "localecode"} <= names or (
        {"geonameid", "countryisocode"} <= names and "network" not in names
    )


def _is_range(cells: list[str]) -> bool:
    return len(cells) > 1 and any(
        all(map(kind.fullmatch, cells[:2])) for kind in (_ADDRESS, _NUMBER)
    )


def _split(version: int, first: int, last: int) -> Iterator[Network]:
    bits = 32 if version == 4 else 128
    while first <= last:
        aligned = (first & -first).bit_length() - 1 if first else bits
        host_bits = min(aligned, (last - first + 1).bit_length() - 1)
        yield Network(version, first, bits - host_bits)
        first += 1 << host_bits
