"""This module generates geo records. Each depends only on its number, so answers can be checked.

Numbers are scattered over the 2**24 blocks of 256 addresses in the IPv4 space. Of every ten
records, eight are a /24, one is a /26 nested in the /24 before it, and one is an IPv6 /48. The
addresses of a block are used as follows:

    .0   to .63    are looked up to find the /24.
    .64  to .191   hold the /28s that write benchmarks add, so that writes never change a lookup.
    .192 to .255   are looked up to find the /26.
"""

import hashlib
import struct
from ipaddress import IPv4Address, IPv6Address
from typing import Any

BLOCKS = 1 << 24
ANNOUNCEMENTS = 1 << 19
NESTED, IPV6 = 8, 9
COUNTRIES = ("US", "CN", "JP", "DE", "GB", "KR", "BR", "FR", "CA", "IT", "AU", "NL", "IN", "ZA")
CITIES = 20_000
MAX_RADIUS = 1_000
FIRST_TIMESTAMP, TIMESTAMP_SPAN = 1_600_000_000, 100_000_000


def network(number: int) -> str:
    """Return the canonical text of a record's network, which is also the record's id."""
    if number % 10 == IPV6:
        return f"{_ipv6_base(number)}/48"
    if number % 10 == NESTED:
        return f"{_ipv4_block(number - 1)}.192/26"
    return f"{_ipv4_block(number)}.0/24"


def address(number: int) -> str:
    """Return an address whose longest matching prefix is `network(number)`."""
    host = 1 + number % 63
    if number % 10 == IPV6:
        return f"{_ipv6_base(number)}{host:x}"
    if number % 10 == NESTED:
        return f"{_ipv4_block(number - 1)}.{192 + host}"
    return f"{_ipv4_block(number)}.{host}"


def spare_network(number: int) -> str:
    """Return one of 2**27 networks that differ from each other and from every `network`."""
    lap, block = divmod(number, BLOCKS)
    return f"{_ipv4_block(block)}.{64 + 16 * lap}/28"


def record(cidr: str) -> dict[str, Any]:
    """Return the record for a network, as a client would send it."""
    digest = hashlib.blake2s(cidr.encode(), digest_size=20).digest()
    lat, lon, radius, city, age = struct.unpack("<5I", digest)
    city %= CITIES
    return {
        "cidr": cidr,
        "position": {
            "lat": (lat % 1_800_000 - 900_000) / 10_000,
            "lon": (lon % 3_600_000 - 1_800_000) / 10_000,
        },
        "radius": radius % (MAX_RADIUS * 1_000) / 1_000,
        "country_code": COUNTRIES[city % len(COUNTRIES)],
        "nearest_city": f"City {city}",
        "timestamp": FIRST_TIMESTAMP + age % TIMESTAMP_SPAN,
        "software_source_version": "0.0.1",
    }


def numbered_record(number: int) -> dict[str, Any]:
    return record(network(number))


def announcement(number: int) -> dict[str, Any]:
    """Return the AS record of one of 2**19 networks, which together cover IPv4."""
    first, asn = number * 0x9E3779 % ANNOUNCEMENTS << 13, number % 70_000
    return {"cidr": f"{IPv4Address(first)}/19", "asn": asn, "name": f"Network {asn}"}


def correction(number: int) -> dict[str, Any]:
    """Return a team's own record for one of 1,024 networks, which together cover a quarter of IPv4."""
    first = IPv4Address(number * 0x9E3779 % 1024 << 22)
    return {"net": f"{first}/12", "nearest_city": f"Office {number}", "team": f"team {number % 9}"}


def _scatter(number: int) -> int:
    # An odd multiplier permutes the blocks, so no two numbers get the same block.
    return number * 0x9E3779 % BLOCKS


def _ipv4_block(number: int) -> str:
    block = _scatter(number)
    return f"{block >> 16}.{block >> 8 & 255}.{block & 255}"


def _ipv6_base(number: int) -> IPv6Address:
    return IPv6Address(0x2A00 << 112 | _scatter(number) << 80)
