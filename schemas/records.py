"""The pydantic model of a schema's records.

A valid record's attributes are in the schema's order, and hold what the struct stores: bytes for a
string, milliseconds for a date, and a tuple of parts for a network, point or version. Attributes
are numbered, with the users' names as aliases, so that no name can collide with pydantic's own.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from bson.datetime_ms import DatetimeMS
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    TypeAdapter,
    ValidationError,
    create_model,
)
from pydantic_core import SchemaError

from schemas.dates import parse_date
from schemas.errors import Code, Problem
from schemas.fields import (
    INTEGER_RANGES,
    MAX_SYMBOL_BYTES,
    AnyField,
    NumberField,
    ObjectField,
    StringField,
)
from schemas.networks import read_network
from schemas.validation import as_problem
from schemas.versions import read_version

_CONFIG = ConfigDict(extra="forbid", strict=True)


def record_model(fields: dict[str, AnyField]) -> type[BaseModel]:
    attributes: dict[str, Any] = {}
    for number, (name, field) in enumerate(fields.items()):
        kind = _annotation(field)
        default = None if field.optional else ...
        try:
            adapter = TypeAdapter(kind)
            if field.default is not None:
                default = adapter.validate_python(field.default, strict=True)
        except SchemaError:
            detail = (
                f"The pattern of {name!r} is malformed, or uses look-around or a backreference."
            )
            raise Problem(Code.BAD_DEFINITION, detail) from None
        except ValidationError as error:
            reason = as_problem(error, Code.BAD_DEFINITION).detail
            raise Problem(Code.BAD_DEFINITION, f"Bad default for {name!r}. {reason}") from None
        if field.optional:
            kind |= None
        if field.optional and default is not None:
            # Were null left out, putting the document back would bring the default in.
            kind = Annotated[kind, AfterValidator(partial(_or_default, default))]
        attributes[f"field_{number}"] = (kind, Field(default, alias=name))
    return create_model("Record", __config__=_CONFIG, **attributes)


def _annotation(field: AnyField) -> Any:
    match field:
        case ObjectField():
            return record_model(field.fields)
        case NumberField(type="float64"):
            bounds = Field(ge=field.min, le=field.max, allow_inf_nan=False)
            return Annotated[float, bounds, BeforeValidator(_unrounded)]
        case NumberField():
            low, high = INTEGER_RANGES[field.type]
            low = low if field.min is None else max(low, math.ceil(field.min))
            high = high if field.max is None else min(high, math.floor(field.max))
            if low > high:
                detail = f"No {field.type} lies within a field's min and max, {low} and {high}."
                raise Problem(Code.BAD_DEFINITION, detail)
            return Annotated[int, Field(ge=low, le=high)]
        case StringField():
            steps: list[Any] = [StringConstraints(pattern=field.pattern)]
            if field.upper:
                steps.append(BeforeValidator(_upper))
            return Annotated[str, *steps, AfterValidator(partial(_utf8, field.max_bytes))]
    return bool if field.type == "bool" else Annotated[object, PlainValidator(_READERS[field.type])]


def _or_default(default: Any, value: Any) -> Any:
    return default if value is None else value


def _unrounded(value: Any) -> Any:
    if isinstance(value, int) and float(value) != value:
        raise ValueError("A float64 cannot hold this integer exactly")
    return value


def _upper(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    upper = value.upper()
    if len(upper) == len(value):
        return upper
    # Letter for letter: ß must not pass for SS.
    return "".join(letter.upper() if len(letter.upper()) == 1 else letter for letter in value)


def _utf8(max_bytes: int, text: str) -> bytes:
    data = text.encode()
    if len(data) > max_bytes:
        raise ValueError(f"Expected at most {max_bytes} bytes of UTF-8, not {len(data)}")
    return data


def _symbol(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("Input should be a valid string")
    if len(value) > MAX_SYMBOL_BYTES // 4:
        _utf8(MAX_SYMBOL_BYTES, value)
    return value


def _date(value: Any) -> int:
    if isinstance(value, DatetimeMS):
        return int(value)
    if isinstance(value, str):
        return parse_date(value, exact=True)
    raise ValueError('Expected RFC 3339 text or {"$date": …}')


def _point(value: Any) -> tuple[float, float]:
    match value:
        case {"lat": lat, "lon": lon} | {"type": "Point", "coordinates": [lon, lat]}:
            if len(value) != 2:
                raise ValueError("A point has no other members")
            if type(lat) is bool or not isinstance(lat, float | int) or not -90 <= lat <= 90:
                raise ValueError("lat should be a number from -90 to 90")
            if type(lon) is bool or not isinstance(lon, float | int) or not -180 <= lon <= 180:
                raise ValueError("lon should be a number from -180 to 180")
            return lat, lon
    raise ValueError('Expected {"lat", "lon"} or a GeoJSON Point with two coordinates')


def _cidr(value: Any) -> tuple[bytes, int, int]:
    try:
        version, address, prefix = read_network(value)
    except Problem as problem:
        raise ValueError(problem.detail) from None
    return address.to_bytes(16), prefix, version


_READERS: dict[str, Callable[[Any], Any]] = {
    "symbol": _symbol,
    "date": _date,
    "point": _point,
    "cidr": _cidr,
    "version": read_version,
}
