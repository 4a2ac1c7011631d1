"""IP networks of both families: parsing, canonical text and containment."""

import ipaddress
import sys
from socket import AF_INET, AF_INET6, inet_ntop, inet_pton
from typing import Any, NamedTuple

from schemas.errors import Code, Problem
from schemas.values import Cidr

UNUSED_IPV4 = "255.255.255.255"
UNUSED_IPV6 = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"
#: macOS lets zones and leading zeros through.
_LENIENT_LIBC = sys.platform != "linux"
_PREFIXES = {str(length): length for length in range(129)}


class Network(NamedTuple):
    """Orders by value: family, then first address, then prefix length."""

    version: int
    address: int
    prefix: int

    @property
    def bits(self) -> int:
        return 32 if self.version == 4 else 128

    @property
    def last(self) -> "Network":
        """The greatest network within this one: its last address alone."""
        bits = self.bits
        return Network(self.version, self.address | (1 << bits - self.prefix) - 1, bits)

    def widen(self, prefix: int) -> "Network":
        """Return the network of that prefix length which holds this one's first address."""
        host_bits = self.bits - prefix
        return Network(self.version, self.address >> host_bits << host_bits, prefix)

    def contains(self, other: "Network") -> bool:
        return (
            self.version == other.version
            and self.prefix <= other.prefix
            and (self.address ^ other.address) >> self.bits - self.prefix == 0
        )

    def __str__(self) -> str:
        return f"{address_text(self.version, self.address.to_bytes(16))}/{self.prefix}"


def address_text(version: int, address: bytes) -> str:
    """Return the canonical text of 16 address bytes, of which IPv4 uses the last four."""
    if version == 4:
        return inet_ntop(AF_INET, address[12:])
    text = inet_ntop(AF_INET6, address)
    # The C library writes ::1.2.3.4 where RFC 5952 asks for ::102:304.
    return str(ipaddress.IPv6Address(address)) if "." in text else text


def returned_form(address: bytes, prefix: int, version: int) -> Cidr:
    text = address_text(version, address)
    if version == 4:
        return Cidr(bitmask=prefix, net_addr={"ipv4": text, "ipv6": UNUSED_IPV6, "version": 4})
    return Cidr(bitmask=prefix, net_addr={"ipv4": UNUSED_IPV4, "ipv6": text, "version": 6})


def returned_text(cidr: dict[str, Any]) -> str:
    address = cidr["net_addr"]
    return f"{address['ipv4' if address['version'] == 4 else 'ipv6']}/{cidr['bitmask']}"


def parse_network(text: str) -> Network:
    """Read a network or a bare address.

    Raises INVALID_NETWORK for a near miss, and BAD_PARAMETER for text that is no network at all.
    """
    host, slash, length = text.partition("/")
    family, version, bits = (AF_INET6, 6, 128) if ":" in host else (AF_INET, 4, 32)
    try:
        packed = inet_pton(family, host)
    except (OSError, ValueError):
        raise _unreadable(text, host) from None
    if _LENIENT_LIBC and ("%" in host or _zero_padded(host)):
        raise _unreadable(text, host)
    prefix = _PREFIXES.get(length, 129) if slash else bits
    if prefix > bits:
        raise Problem(Code.INVALID_NETWORK, f"{text[:60]!r} needs a prefix length of 0 to {bits}.")
    network = unmap(version, int.from_bytes(packed), prefix)
    if network.address & (1 << bits - prefix) - 1:
        meant = network.widen(network.prefix)
        raise Problem(Code.INVALID_NETWORK, f"{text!r} has host bits set; did you mean {meant}?")
    return network


def parse_address(text: str) -> Network:
    """Read one address, as a network that holds only it."""
    if "/" in text:
        raise Problem(Code.BAD_PARAMETER, f"{text[:60]!r} is not a single IP address.")
    return parse_network(text)


def read_network(value: Any) -> Network:
    """Read a network from its text or its returned form."""
    if isinstance(value, str):
        return parse_network(value)
    match value:
        case {"bitmask": int(), "net_addr": {"version": 4 | 6 as version, **given}, **extra}:
            used = "ipv4" if version == 4 else "ipv6"
            text = given.get(used)
            whole = {"ipv4": UNUSED_IPV4, "ipv6": UNUSED_IPV6, used: text}
            sound = isinstance(text, str) and (":" in text) == (version == 6)
            if sound and not extra and whole | given == whole:
                return parse_network(returned_text(value))
    raise Problem(
        Code.BAD_PARAMETER,
        'Expected a network such as "192.0.2.0/24", an address, or a network\'s returned form.',
    )


def unmap(version: int, address: int, prefix: int) -> Network:
    """Return the network, taking an IPv4-mapped one as IPv4."""
    if address >> 32 == 0xFFFF and prefix >= 96:
        return Network(4, address & 0xFFFFFFFF, prefix - 96)
    return Network(version, address, prefix)


def _zero_padded(host: str) -> bool:
    octets = host.rpartition(":")[2].split(".")
    return len(octets) == 4 and any(o.isdigit() and len(o) > 1 and o[0] == "0" for o in octets)


def _unreadable(text: str, host: str) -> Problem:
    if _zero_padded(host):
        return Problem(Code.INVALID_NETWORK, f"{text[:60]!r} has an octet with a leading zero.")
    return Problem(Code.BAD_PARAMETER, f"{text[:60]!r} is not an IP address or network.")
