"""How SQL compares values, and reads one kind as another. None is NULL, and also the unknown truth."""

import operator
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from bson import Decimal128, Int64, ObjectId
from bson.datetime_ms import DatetimeMS

from native.kernels import Network
from schemas import extjson
from schemas.errors import Problem
from schemas.networks import read_network
from schemas.operands import as_cidr, as_cidr_text, as_version, as_version_text
from schemas.ordering import NAN, invert, order_key
from schemas.values import Cidr, CidrText, Point, VersionText
from storage.query.arguments import Unfit
from storage.query.arithmetic import NUMBERS
from storage.query.expressions.conversions import to_string
from storage.query.expressions.date_text import parse_date

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:[\d:.+\-Z]{2,30})?", re.ASCII)
_VERSION = re.compile(r"\d+\.\d+\.\d+", re.ASCII)
#: This is true of all text that has other `spellings`.
may_spell = re.compile(r"\d+[-.]|[0-9a-fA-F]{24}", re.ASCII).match
_OWN_KEYS = frozenset({str, int, Int64, CidrText, VersionText, type(None)})


def equality_key(value: Any) -> Any:
    """Return something to hash, which is equal for exactly the values that `=` finds equal."""
    if type(value) in _OWN_KEYS:
        return value
    if type(value) is float:
        return value if value == value else NAN
    if type(value) is Decimal128:
        return NAN if (exact := value.to_decimal()).is_nan() else exact
    return order_key(value)


def sort_key(value: Any, descends: bool, nulls_first: bool) -> bytes:
    if value is None:
        return b"0" if nulls_first else b"2"
    return b"1" + (invert(order_key(value)) if descends else order_key(value))


def related(relation: Callable[[Any, Any], bool], left: Any, right: Any) -> bool | None:
    """Apply one of the `ORDERINGS`. Values of different kinds are in no order, and nor is NaN."""
    if left is None or right is None:
        return None
    if type(left) is type(right) and type(left) in (int, str):
        return relation(left, right)
    if isinstance(left, str) and isinstance(right, str) and type(left) is not type(right):
        return relation(left, right)
    first, second = order_key(left), order_key(right)
    return relation(first, second) if first[0] == second[0] and NAN not in (first, second) else None


def truth(value: Any) -> bool | None:
    if type(value) is bool:
        return value
    if type(value) not in NUMBERS or (key := equality_key(value)) == NAN:
        return None
    return bool(key)


def number(value: Any) -> Any:
    return value if type(value) in NUMBERS else int(value) if type(value) is bool else None


def date(value: Any) -> DatetimeMS | None:
    """Return a date, or the one that some text spells in ISO 8601."""
    if type(value) is str and _ISO_DATE.fullmatch(value):
        with suppress(Unfit):
            return DatetimeMS(parse_date(value))
    return value if type(value) is DatetimeMS else None


def network(value: Any) -> Network | None:
    try:
        return read_network(value)
    except Problem:
        return None


def text(value: Any) -> str:
    """Write any value but NULL as text."""
    if type(value) is float:
        return repr(value)
    if type(value) is Cidr:
        return str(read_network(value))
    with suppress(ValueError, Unfit):
        return to_string(value)
    return extjson.dumps(value).decode()


def _as_date(constant: str) -> Any:
    return constant if (read := date(constant)) is None else read


def _as_object_id(constant: str) -> Any:
    return ObjectId(constant) if len(constant) == 24 and ObjectId.is_valid(constant) else constant


def _as_version(constant: str) -> Any:
    return as_version(constant) if _VERSION.fullmatch(constant) else constant


#: When constant text is compared with a value of one of these types, it is first read as that type.
#: Text that does not spell one is returned as it is.
READINGS: dict[type, Callable[[str], Any]] = {
    DatetimeMS: _as_date,
    ObjectId: _as_object_id,
    dict: _as_version,
    Point: _as_version,
    Cidr: as_cidr,
    CidrText: as_cidr_text,
    VersionText: as_version_text,
}


def read_like(other: Any, constant: Any) -> Any:
    read = READINGS.get(type(other))
    return read(constant) if read and type(constant) is str else constant


def spellings(constant: str) -> list[Any]:
    """Return the values that constant text may stand for, in a field that has no cast."""
    readings = (read(constant) for read in (_as_date, _as_object_id, _as_version))
    return [constant, *(it for it in readings if it is not constant)]
