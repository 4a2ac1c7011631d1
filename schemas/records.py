"""The pydantic validator of a schema's records.

The validator runs wholly in pydantic-core. A type that pydantic-core cannot check is checked by a
Rust kernel, so validating a record runs no Python.

A valid record is a dict of what `RowFormat.pack` takes: milliseconds for a date, a `Network` for a
network, and a tuple of parts for a point or a version. An absent field is missing or None.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from bson.datetime_ms import DatetimeMS
from pydantic_core import CoreSchema, SchemaError, SchemaValidator, ValidationError, core_schema

from native import kernels
from schemas.errors import Code, Problem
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
from schemas.validation import as_problem

_READERS: dict[str, Callable[[Any], Any]] = {
    "date": partial(kernels.read_date, DatetimeMS),
    "point": kernels.read_point,
    "cidr": kernels.read_network,
    "version": kernels.read_version,
}


def record_validator(schema: Schema) -> SchemaValidator:
    """Build the validator of a schema's records. It accepts any `_id`, which the caller checks."""
    any_id = core_schema.typed_dict_field(core_schema.any_schema(), required=False)
    return SchemaValidator(_object(schema.fields, _id=any_id))


def _object(fields: dict[str, AnyField], **others: core_schema.TypedDictField) -> CoreSchema:
    members = {name: _member(name, field) for name, field in fields.items()}
    return core_schema.typed_dict_schema(members | others, extra_behavior="forbid", strict=True)


def _member(name: str, field: AnyField) -> core_schema.TypedDictField:
    value = _value(field)
    default = _valid_default(name, field, value)
    if field.optional:
        value = core_schema.nullable_schema(value)
    if default is None:
        return core_schema.typed_dict_field(value, required=not field.optional)
    if field.optional:
        # An explicit null also gives the default. If null left the field absent, then reading the
        # document and storing it again would fill in the default, and so change it.
        not_null = core_schema.is_instance_schema(type(default))
        or_default = core_schema.with_default_schema(not_null, default=default, on_error="default")
        value = core_schema.chain_schema([value, or_default])
    defaulted = core_schema.with_default_schema(value, default=default)
    return core_schema.typed_dict_field(defaulted, required=False)


def _valid_default(name: str, field: AnyField, value: CoreSchema) -> Any:
    """Check a field's pattern and default, and return the default as a valid record holds it."""
    try:
        validator = SchemaValidator(value)
        return None if field.default is None else validator.validate_python(field.default)
    except SchemaError:
        detail = f"The pattern of {name!r} is malformed, or uses look-around or a backreference."
        raise Problem(Code.BAD_DEFINITION, detail) from None
    except ValidationError as error:
        reason = as_problem(error, Code.BAD_DEFINITION).detail
        raise Problem(Code.BAD_DEFINITION, f"Bad default for {name!r}. {reason}") from None


def _value(field: AnyField) -> CoreSchema:
    match field:
        case ObjectField():
            return _object(field.fields)
        case ArrayField():
            return core_schema.list_schema(
                _value(field.items), max_length=field.max_items, strict=True, fail_fast=True
            )
        case NumberField(type="float64"):
            number = core_schema.float_schema(
                ge=field.min, le=field.max, allow_inf_nan=False, strict=True
            )
            return core_schema.no_info_before_validator_function(kernels.exact_float, number)
        case NumberField():
            low, high = INTEGER_RANGES[field.type]
            low = low if field.min is None else max(low, math.ceil(field.min))
            high = high if field.max is None else min(high, math.floor(field.max))
            if low > high:
                detail = f"No {field.type} lies within a field's min and max, {low} and {high}."
                raise Problem(Code.BAD_DEFINITION, detail)
            return core_schema.int_schema(ge=low, le=high, strict=True)
        case StringField():
            return _text(field.max_bytes, field.pattern, field.upper)
    if field.type == "bool":
        return core_schema.bool_schema(strict=True)
    if field.type == "symbol":
        return _text(MAX_SYMBOL_BYTES)
    return core_schema.no_info_plain_validator_function(_READERS[field.type])


def _text(max_bytes: int, pattern: str | None = None, upper: bool = False) -> CoreSchema:
    text: CoreSchema = core_schema.str_schema(pattern=pattern, strict=True)
    if upper:
        text = core_schema.no_info_before_validator_function(kernels.upper, text)
    fits = partial(kernels.within_bytes, max_bytes)
    return core_schema.no_info_after_validator_function(fits, text)
