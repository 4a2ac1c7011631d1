"""A schema's records in JSON Schema: as they are accepted, and as they are returned.

Viewers render a `description` as Markdown, so no description here holds a user's text.
"""

from typing import Any

from schemas.fields import (
    INTEGER_RANGES,
    MAX_SYMBOL_BYTES,
    AnyField,
    ArrayField,
    NumberField,
    ObjectField,
    Schema,
    StringField,
)

Shape = dict[str, Any]


def accepted_shape(schema: Schema) -> Shape:
    members = {"_id": _id(schema), **_accepted_members(schema.fields)}
    return _object(members, _needed(schema.fields))


def returned_shape(schema: Schema) -> Shape:
    members = {"_id": _id(schema), **_returned_members(schema.fields)}
    return _object(members, ["_id", *_present(schema.fields)])


def _id(schema: Schema) -> Shape:
    if schema.key is None:
        return {"description": "Any value; by default a time-ordered string."}
    kind = "integer" if schema.fields[schema.key].type in INTEGER_RANGES else "string"
    return {"type": kind, "description": "Made from the key field."}


def _needed(fields: dict[str, AnyField]) -> list[str]:
    return [name for name in _present(fields) if fields[name].default is None]


def _present(fields: dict[str, AnyField]) -> list[str]:
    return [name for name, field in fields.items() if not field.optional]


def _accepted_members(fields: dict[str, AnyField]) -> dict[str, Shape]:
    members = {}
    for name, field in fields.items():
        forms = _accepted_forms(field) + ([{"type": "null"}] if field.optional else [])
        shape = _any_of(forms)
        members[name] = shape if field.default is None else shape | {"default": field.default}
    return members


def _returned_members(fields: dict[str, AnyField]) -> dict[str, Shape]:
    return {name: _returned_form(field) for name, field in fields.items()}


def _accepted_forms(field: AnyField) -> list[Shape]:
    match field:
        case ObjectField():
            return [_object(_accepted_members(field.fields), _needed(field.fields))]
        case ArrayField():
            return [_array(_any_of(_accepted_forms(field.items)), field.max_items)]
        case StringField(upper=True):  # The pattern is left out: it applies after upper-casing.
            return [_text(field.max_bytes, ", stored upper-case")]
    return [*_OTHER_FORMS.get(field.type, []), _returned_form(field)]


def _returned_form(field: AnyField) -> Shape:
    match field:
        case ObjectField():
            return _object(_returned_members(field.fields), _present(field.fields))
        case ArrayField():
            return _array(_returned_form(field.items), field.max_items)
        case StringField():
            return _text(field.max_bytes) | ({"pattern": field.pattern} if field.pattern else {})
        case NumberField(type="float64"):
            return _number("number", field.min, field.max)
        case NumberField():
            low, high = INTEGER_RANGES[field.type]
            return _number(
                "integer",
                low if field.min is None else max(low, field.min),
                high if field.max is None else min(high, field.max),
            )
    return _RETURNED_FORMS[field.type]


def _any_of(forms: list[Shape]) -> Shape:
    return forms[0] if len(forms) == 1 else {"anyOf": forms}


def _array(items: Shape, max_items: int) -> Shape:
    return {"type": "array", "items": items, "maxItems": max_items}


def _object(members: dict[str, Shape], required: list[str] | None = None) -> Shape:
    return {
        "type": "object",
        "properties": members,
        "required": list(members) if required is None else required,
        "additionalProperties": False,
    }


def _number(kind: str, low: float | None, high: float | None) -> Shape:
    shape = {"type": kind, "minimum": low, "maximum": high}
    return {keyword: value for keyword, value in shape.items() if value is not None}


def _text(max_bytes: int, note: str = "") -> Shape:
    description = f"At most {max_bytes} bytes of UTF-8{note}."
    return {"type": "string", "maxLength": max_bytes, "description": description}


_LATITUDE = _number("number", -90, 90)
_LONGITUDE = _number("number", -180, 180)
_DATE_TEXT = {"type": "string", "format": "date-time"}
_ADDRESS: dict[str, Shape] = {
    "ipv4": {"type": "string", "format": "ipv4"},
    "ipv6": {"type": "string", "format": "ipv6"},
    "version": {"type": "integer", "enum": [4, 6]},
}

_RETURNED_FORMS: dict[str, Shape] = {
    "bool": {"type": "boolean"},
    "symbol": _text(MAX_SYMBOL_BYTES),
    "date": _object(
        {"$date": {"anyOf": [_DATE_TEXT, _object({"$numberLong": {"type": "string"}})]}}
    ),
    "point": _object({"lat": _LATITUDE, "lon": _LONGITUDE}),
    "cidr": _object({"bitmask": _number("integer", 0, 128), "net_addr": _object(_ADDRESS)}),
    "version": _object(dict.fromkeys(("major", "minor", "patch"), _number("integer", 0, 0xFFFF))),
}

_COORDINATES = {
    "type": "array",
    "prefixItems": [_LONGITUDE, _LATITUDE],
    "minItems": 2,
    "maxItems": 2,
}

#: The forms that each field type accepts as input, besides the form in which it is returned.
_OTHER_FORMS: dict[str, list[Shape]] = {
    "date": [_DATE_TEXT],
    "point": [_object({"type": {"const": "Point"}, "coordinates": _COORDINATES})],
    "cidr": [{"type": "string", "examples": ["192.0.2.0/24", "2001:db8::1"]}],
    "version": [{"type": "string", "examples": ["1.2.3"]}],
}
