"""The built-in `geo` schema, whose records give the geographic location of an IP network."""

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
