"""The ready-made schemas, whose records each describe an IP network."""

from schemas.fields import Schema

GEO = Schema.model_validate(
    {
        "key": "cidr",
        "fields": {
            "cidr": {"type": "cidr"},
            "country_code": {
                "type": "string",
                "max_bytes": 2,
                "pattern": "^[A-Za-z]{2}$",
                "upper": True,
                "optional": True,
            },
            "db_version": {"type": "version", "default": "0.1.0"},
            "nearest_city": {"type": "symbol", "optional": True},
            "position": {"type": "point", "optional": True},
            "postal_code": {"type": "symbol", "optional": True},
            "radius": {"type": "float64", "min": 0, "optional": True},
            "region": {"type": "symbol", "optional": True},
            "software_source_version": {"type": "version", "optional": True},
            "timestamp": {"type": "int64", "optional": True},
        },
    }
)

ASN = Schema.model_validate(
    {
        "key": "cidr",
        "fields": {
            "cidr": {"type": "cidr"},
            "asn": {"type": "uint32", "optional": True},
            "name": {"type": "symbol", "optional": True},
            "country_code": GEO.fields["country_code"].model_dump(),
        },
    }
)
NETWORKS = Schema.model_validate(
    {
        "key": "cidr",
        "fields": {
            "cidr": {"type": "cidr"},
            "label": {"type": "symbol", "optional": True},
            "source": {"type": "symbol", "optional": True},
        },
    }
)
READY_MADE = {"geo": GEO, "asn": ASN, "networks": NETWORKS}
