"""IP networks as clients send and receive them. The kernels parse and print them."""

from typing import Any

from native import kernels
from native.kernels import Network
from schemas.errors import Code, Problem
from schemas.values import Cidr


def read_network(value: Any) -> Network:
    """Read a network from its text, a bare address or its returned form.

    Raises INVALID_NETWORK for a near miss, and BAD_PARAMETER for a value that is no network at all.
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
