"""The ready-made schemas, whose records each describe an IP network."""

from typing import Any

from schemas.fields import Schema
from schemas.geo import GEO

_SYMBOL = {"type": "symbol", "optional": True}


def _of_networks(**fields: Any) -> Schema:
    return Schema.model_validate({"key": "cidr", "fields": {"cidr": {"type": "cidr"}, **fields}})


ASN = _of_networks(
    asn={"type": "uint32", "optional": True},
    name=_SYMBOL,
    country_code=GEO.fields["country_code"].model_dump(),
)
NETWORKS = _of_networks(label=_SYMBOL, source=_SYMBOL)
READY_MADE = {"geo": GEO, "asn": ASN, "networks": NETWORKS}
