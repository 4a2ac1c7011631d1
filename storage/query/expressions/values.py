"""How expressions compare and check values.

Unlike in a filter, a missing value sorts below null, and values of any two types can be compared.
"""

from collections.abc import Callable
from typing import Any

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.operands import as_cidr, as_cidr_text, as_version_text
from schemas.ordering import EMPTY_ARRAY, order_key
from schemas.values import MAX_DEPTH, MAX_DOCUMENT_BYTES, Cidr, CidrText, VersionText
from storage.budget import check
from storage.query.arithmetic import NUMBERS, to_long
from storage.query.numbers import truthy
from storage.query.paths import MISSING

#: The longest string or array that an expression may build.
MAX_LENGTH = MAX_DOCUMENT_BYTES // 4

_CASTS: dict[type, Callable[[Any], Any]] = {
    Cidr: as_cidr,
    CidrText: as_cidr_text,
    VersionText: as_version_text,
}


class ExpressionError(Exception):
    """An operand that an operator cannot take. The message follows the operator's name."""


def failure(operator: str, reason: object) -> Problem:
    return Problem(Code.EXPRESSION_FAILED, f"{operator} {reason}.")


def is_null(value: Any) -> bool:
    return value is None or value is MISSING


def is_true(value: Any) -> bool:
    return value is not MISSING and truthy(value)


def or_null(value: Any) -> Any:
    return None if value is MISSING else value


def key_of(value: Any) -> bytes:
    return EMPTY_ARRAY if value is MISSING else order_key(value)


def compare(left: Any, right: Any) -> int:
    """Return -1, 0 or 1. A typed network or version can also be compared with its text form."""
    if type(left) is not type(right):
        left, right = _like(left, right), _like(right, left)
    first, second = key_of(left), key_of(right)
    return (first > second) - (first < second)


def expected(kind: str, value: Any) -> ExpressionError:
    return ExpressionError(
        f"takes {kind}, not {'a missing value' if value is MISSING else show(value)}"
    )


def number(value: Any) -> Any:
    if type(value) not in NUMBERS:
        raise expected("a number", value)
    return value


def integer(value: Any, least: int = -(1 << 31)) -> int:
    whole = to_long(value)
    if whole is None or not least <= whole < 1 << 31:
        raise expected(
            f"a 32-bit whole number{'' if least < 0 else f' of at least {least}'}", value
        )
    return whole


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise expected("a string", value)
    return str(value)


def array(value: Any) -> list[Any]:
    if type(value) is not list:
        raise expected("an array", value)
    return value


def limit_length(length: int) -> None:
    if length > MAX_LENGTH:
        detail = f"An expression may build a string or array of {MAX_LENGTH} items, not {length}."
        raise Problem(Code.LIMIT_EXCEEDED, detail)


def limit_nesting(value: Any) -> Any:
    """Return a value, unless it is nested more deeply than a document may be."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        check()
        holders = [v.values() if type(v) is dict else v for v in level if type(v) in (dict, list)]
        if not holders:
            return value
        limit_length(sum(map(len, holders)))
        level = [child for holder in holders for child in holder]
    raise Problem(Code.LIMIT_EXCEEDED, f"An expression may nest a value {MAX_DEPTH} levels deep.")


def _like(value: Any, other: Any) -> Any:
    if type(other) in _CASTS and type(value) in (str, dict):
        return _CASTS[type(other)](value)
    return value
