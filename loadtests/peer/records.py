"""This module validates geo records for the peer, and turns them into documents.

A document is stored in the form in which it is returned, so a read has nothing to convert.
"""

from ipaddress import ip_network
from typing import Annotated, Any, Required

from pydantic import AfterValidator, ConfigDict, Field, StringConstraints, TypeAdapter, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses `typing.TypedDict`.

UNUSED_ADDRESSES = {"ipv4": "255.255.255.255", "ipv6": "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"}
DEFAULTS = {"db_version": {"major": 0, "minor": 1, "patch": 0}}
STRICT = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


def _version(text: str) -> dict[str, int]:
    major, minor, patch = map(int, text.split("."))
    if max(major, minor, patch) > 0xFFFF:
        raise ValueError("a version's parts are 0 to 65,535")
    return {"major": major, "minor": minor, "patch": patch}


Symbol = Annotated[str, StringConstraints(max_length=400)]
Version = Annotated[str, StringConstraints(pattern=r"^\d+\.\d+\.\d+$"), AfterValidator(_version)]


@with_config(STRICT)
class Point(TypedDict):
    lat: Annotated[float, Field(ge=-90, le=90)]
    lon: Annotated[float, Field(ge=-180, le=180)]


@with_config(STRICT)
class Geo(TypedDict, total=False):
    cidr: Required[Annotated[str, AfterValidator(ip_network)]]
    position: Point
    radius: Annotated[float, Field(ge=0)]
    country_code: Annotated[str, StringConstraints(pattern="^[A-Za-z]{2}$", to_upper=True)]
    nearest_city: Symbol
    region: Symbol
    postal_code: Symbol
    timestamp: Annotated[int, Field(ge=-(2**63), lt=2**63)]
    software_source_version: Version
    db_version: Version


_GEO: TypeAdapter[Any] = TypeAdapter(Geo)


def geo_document(body: bytes) -> dict[str, Any]:
    """Validate one JSON record, raising pydantic's ValidationError if it breaks the schema."""
    record = _GEO.validate_json(body)
    network = record["cidr"]
    base = str(network.network_address)
    used = {f"ipv{network.version}": base, "version": network.version}
    record["cidr"] = {"bitmask": network.prefixlen, "net_addr": UNUSED_ADDRESSES | used}
    return {"_id": f"{base}/{network.prefixlen}", **DEFAULTS, **record}
