"""This module reads networks and ranges of addresses, as files write them."""

import re
from collections.abc import Iterator
from typing import Any

from app.formats.rows import bad_row
from native.kernels import Network
from schemas.networks import parse_address, read_network

_IPV6 = r"(?=[0-9a-fA-F:]{0,40}::|(?:[0-9a-fA-F]{1,4}:){6})[0-9a-fA-F:.]{2,45}"
ADDRESS = rf"(?:[0-9]{{1,4}}(?:\.[0-9]{{1,4}}){{3}}|{_IPV6})"
NUMBER = r"[0-9]{1,39}"
#: A cell may hold an address, a network, or a range with a hyphen.
PLACE = rf"{ADDRESS}(?:/[0-9]+| ?- ?{ADDRESS})?"

_NUMBER = re.compile(NUMBER)
_PLACE = re.compile(rf"{PLACE}\s*(#.*)?")


def is_place(cell: str) -> bool:
    return bool(_PLACE.fullmatch(cell))


def networks_of(place: Any) -> list[Network]:
    if type(place) is str and "-" in place and _PLACE.fullmatch(place):
        return networks_between(*map(str.strip, place.split("-", 1)))
    return [read_network(place)]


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
        raise bad_row(f"{start[:60]!r} to {end[:60]!r} is not a range of addresses.")
    return list(_split(version, first, last))


def _split(version: int, first: int, last: int) -> Iterator[Network]:
    bits = 32 if version == 4 else 128
    while first <= last:
        aligned = (first & -first).bit_length() - 1 if first else bits
        host_bits = min(aligned, (last - first + 1).bit_length() - 1)
        yield Network(version, first, bits - host_bits)
        first += 1 << host_bits
