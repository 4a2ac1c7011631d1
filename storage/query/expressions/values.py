"""How expressions compare and check values.

Unlike in a filter, a missing value sorts below null, and values of any two types can be compared.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from native.kernels import weigh
from schemas.errors import Code, Problem
from schemas.operands import as_cidr, as_cidr_text, as_version_text
from schemas.ordering import EMPTY_ARRAY
from schemas.values import MAX_DEPTH, MAX_DOCUMENT_BYTES, Cidr, CidrText, VersionText
from storage.budget import check, discard
from storage.query.arguments import Unfit
from storage.query.arithmetic import NUMBERS
from storage.query.collation import collated_key
from storage.query.numbers import truthy
from storage.query.paths import MISSING

T = TypeVar("T")

#: The longest string or array that an expression may build.
MAX_LENGTH = MAX_DOCUMENT_BYTES // 4
#: This is the most that a built value may `weigh`.
_MAX_WEIGHT, _VALUE_WEIGHT = 4 * MAX_DOCUMENT_BYTES, 16

_CASTS: dict[type, Callable[[Any], Any]] = {
    Cidr: as_cidr,
    CidrText: as_cidr_text,
    VersionText: as_version_text,
}


def failure(operator: str, unfit: Unfit) -> Problem:
    return unfit.told(Code.EXPRESSION_FAILED, operator)


def is_null(value: Any) -> bool:
    return value is None or value is MISSING


def is_true(value: Any) -> bool:
    return value is not MISSING and truthy(value)


def or_null(value: Any) -> Any:
    return None if value is MISSING else value


def key_of(value: Any) -> bytes:
    return EMPTY_ARRAY if value is MISSING else collated_key(value)


def compare(left: Any, right: Any) -> int:
    """Return -1, 0 or 1. A typed network or version can also be compared with its text form."""
    if type(left) is not type(right):
        left, right = _like(left, right), _like(right, left)
    first, second = key_of(left), key_of(right)
    return (first > second) - (first < second)


def limit_length(length: int) -> None:
    if length > MAX_LENGTH:
        detail = f"An expression may build a string or array of {MAX_LENGTH} items, not {length}."
        raise Problem(Code.LIMIT_EXCEEDED, detail)


def bounded(value: T, levels: int = MAX_DEPTH + 2) -> T:
    """Return a value that has been built, unless it is too deep or too large to traverse.

    It can hold one part twice, and so double in size at each step without taking more memory.
    """
    _limit_weight(weigh(value, _MAX_WEIGHT, levels, check))
    return value


def gathered(values: Iterable[Any]) -> list[Any]:
    """Return a `bounded` array of values, and refuse it before all of them have been made."""
    array, weight = [], 0
    try:
        for value in values:
            array.append(None if value is MISSING else value)
            weight += _VALUE_WEIGHT
            if type(value) not in NUMBERS:
                weight += weigh(value, _MAX_WEIGHT, MAX_DEPTH + 1, check)
            _limit_weight(weight)
    except Problem:
        discard(array)
        raise
    return array


def _limit_weight(weight: int) -> None:
    if weight > _MAX_WEIGHT:
        detail = f"An expression or a stage may build a value of at most {_MAX_WEIGHT} bytes."
        raise Problem(Code.LIMIT_EXCEEDED, detail)


def _like(value: Any, other: Any) -> Any:
    if type(other) in _CASTS and type(value) in (str, dict):
        return _CASTS[type(other)](value)
    return value
