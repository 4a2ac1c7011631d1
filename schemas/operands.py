"""Casts for the operands of filters, so that networks and versions may be given as text.

A cast converts an operand to the type of the typed field that it is compared with. The cast of an
array field takes an item, or an array of them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from bson.datetime_ms import DatetimeMS

from native.kernels import read_date, read_point, read_version, upper
from schemas.errors import Problem
from schemas.fields import AnyField, ArrayField, ObjectField, Schema, StringField, value_type
from schemas.networks import read_network, returned_form
from schemas.values import Casts, CidrText, Point, VersionText

#: An array's path with this ending has the cast for the items that an update adds or removes.
EACH_ITEM = ".$[]"


class _SchemaCasts(dict[str, Callable[[Any], Any]]):
    """The casts of a typed collection."""


def may_hold_networks(casts: Casts, path: str) -> bool:
    """In a typed collection only a `cidr` field does. Anywhere else, a string may spell one."""
    return type(casts) is not _SchemaCasts or casts.get(path) in (as_cidr, as_cidr_text)


def as_cidr(operand: Any) -> Any:
    if type(operand) is list:
        return list(map(as_cidr, operand))
    try:
        return returned_form(read_network(operand))
    except Problem:
        return operand


def as_cidr_text(operand: Any) -> Any:
    try:
        return CidrText(read_network(operand)) if isinstance(operand, str) else operand
    except Problem:
        return operand


def returned_version(major: int, minor: int, patch: int) -> dict[str, int]:
    return {"major": major, "minor": minor, "patch": patch}


def as_version(operand: Any) -> Any:
    if type(operand) is list:
        return list(map(as_version, operand))
    try:
        return returned_version(*read_version(operand)) if isinstance(operand, str) else operand
    except ValueError:
        return operand


def as_version_text(operand: Any) -> Any:
    is_version = isinstance(operand, str) and as_version(operand) is not operand
    return VersionText(operand) if is_version else operand


def casts_of(schema: Schema) -> Casts:
    casts = _SchemaCasts()
    for path, field in schema.paths().items():
        if value_type(field) in _CASTS:
            casts[path], id_cast = _CASTS[value_type(field)]
            if isinstance(field, ArrayField):
                casts |= {f"{path}.{place}": casts[path] for place in range(field.max_items)}
            if path == schema.key:
                casts["_id"] = id_cast
        elif isinstance(field, ArrayField) and (as_item := _as_stored(field.items)):
            casts[path + EACH_ITEM] = as_item
        elif isinstance(field, ObjectField):
            casts[path] = partial(_as_object, casts, path)
    return casts


def _as_stored(item: AnyField) -> Callable[[Any], Any] | None:
    """Return the cast to the form in which an item is stored, if it may be sent in another."""

    def cast(operand: Any) -> Any:
        try:
            if item.type == "date":
                return DatetimeMS(read_date(DatetimeMS, operand))
            return Point(zip(("lat", "lon"), read_point(operand), strict=True))
        except ValueError:
            return operand

    if isinstance(item, StringField):
        return upper if item.upper else None
    return cast if item.type in ("date", "point") else None


def _as_object(casts: Casts, path: str, operand: Any) -> Any:
    if type(operand) is not dict:
        return operand
    return {
        name: cast(child) if (cast := casts.get(f"{path}.{name}")) else child
        for name, child in operand.items()
    }


_CASTS = {"cidr": (as_cidr, as_cidr_text), "version": (as_version, as_version_text)}
