"""This module reads MaxMind DB files, in MaxMind's nested layout or in DB-IP's flat one.

Such a file has no lines, so the rows are numbered in the address order of their networks.
"""

import mmap
import os
from typing import Any, BinaryIO

from app.formats.rows import CACHED_LOCATIONS, Location, Networks, Rows
from native.kernels import Mmdb
from schemas.errors import Code, Problem

_MARKER = b"\xab\xcd\xefMaxMind.com"
#: The format puts the marker within this many bytes of the end of the file.
_TAIL_BYTES = 128 << 10
_BATCH_ROWS = 100
_FLAT = frozenset(("country_code", "state1", "city", "postcode", "latitude", "longitude"))
_NESTED = frozenset(("country", "subdivisions", "city", "postal", "location"))
_NESTED_LOCATION = frozenset(("latitude", "longitude", "accuracy_radius"))


def recognises(file: BinaryIO) -> bool:
    start = max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0)
    return _MARKER in os.pread(file.fileno(), _TAIL_BYTES, start)


def read(file: BinaryIO, dropped: set[str]) -> Rows:
    locations: dict[int, Location | None] = {}
    batch: list[Networks] = []
    number = 0
    try:
        database = Mmdb(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)))
        for number, (network, offset) in enumerate(database, 1):
            location = locations.get(offset)
            if location is None:
                if len(locations) >= CACHED_LOCATIONS:
                    locations.clear()
                location = locations[offset] = _location(database.record(), dropped)
            if location is None or len(batch) == _BATCH_ROWS:
                yield number - len(batch), batch
                batch = []
            if location is None:
                detail = f"The record of {network} has neither MaxMind's layout nor DB-IP's."
                yield number, Problem(Code.INVALID_ROW, detail)
            else:
                batch.append(([network], location))
        yield number + 1 - len(batch), batch
    except ValueError:
        raise Problem(Code.UNREADABLE_FILE, "The file is not an .mmdb, or is damaged.") from None


def _location(record: Any, dropped: set[str]) -> Location | None:
    try:
        is_flat = "country_code" in record or "latitude" in record
        location = _flat(record, dropped) if is_flat else _nested(record, dropped)
        hash(location)  # Hashing fails if a field holds a map or an array instead of a scalar.
    except (AttributeError, LookupError, TypeError):
        return None
    return location


def _flat(record: dict[str, Any], dropped: set[str]) -> Location:
    dropped |= record.keys() - _FLAT
    country, lat, lon = record.get("country_code"), record.get("latitude"), record.get("longitude")
    if not country or country == "ZZ":
        country = None
        if lat == lon == 0:
            lat = lon = None
    region, city, postal = record.get("state1"), record.get("city"), record.get("postcode")
    return Location(country, region or None, city or None, postal or None, lat, lon)


def _nested(record: dict[str, Any], dropped: set[str]) -> Location:
    location = record.get("location", {})
    dropped |= record.keys() - _NESTED
    dropped.update(f"location.{name}" for name in location.keys() - _NESTED_LOCATION)
    country = record.get("country", {}).get("iso_code")
    return Location(
        None if country in ("", "ZZ") else country,
        _english_name((record.get("subdivisions") or [{}])[0]),
        _english_name(record.get("city", {})),
        record.get("postal", {}).get("code") or None,
        location.get("latitude"),
        location.get("longitude"),
        location.get("accuracy_radius"),
    )


def _english_name(place: dict[str, Any]) -> object:
    return place.get("names", {}).get("en") or None
