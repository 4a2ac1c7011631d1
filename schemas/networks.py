"""IP networks as clients send and receive them. The kernels parse and print them."""

from typing import Any

from native import kernels
from native.kernels import Network
from schemas.errors import Code, Problem
from schemas.values import Cidr

#: The most collections that are looked up or exported together.
MAX_LAYERS = 32


def read_network(value: Any) -> Network:
    """Read a network from CIDR text, a bare address, or the object that a `cidr` field returns.

    Raises INVALID_NETWORK for a value that looks like a network but is not a valid one, and
    BAD_PARAMETER for any other value that is not a network.
    """
    try:
        return kernels.read_network(value)
    except kernels.NetworkError as error:
        code = Code.INVALID_NETWORK if isinstance(error, kernels.NearMiss) else Code.BAD_PARAMETER
        raise Problem(code, str(error)) from None


def parse_address(text: str) -> Network:
    """Read one address, as a network that holds only it."""
    if "/" in text:
        raise Problem(Code.BAD_PARAMETER, f"{text[:60]!r} is not a single IP address.")
    return read_network(text)


def returned_form(network: Network) -> Cidr:
    return Cidr(network.returned_form())
