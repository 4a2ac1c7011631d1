"""The values that a document can hold: BSON's, as Python objects.

| BSON | Python |
|---|---|
| null, bool, double, string, object, array | `None`, `bool`, `float`, `str`, `dict`, `list` |
| int | `int`, within 32 bits |
| long | `Int64`, or an `int` beyond 32 bits |
| date | `DatetimeMS`, never `datetime`, which cannot hold every date |
| binary | `bytes` (subtype 0) or `Binary` |
| the rest | `ObjectId`, `Decimal128`, `Regex`, `Timestamp`, `MinKey`, `MaxKey`, `JavaScript` |

Typed collections return a few subclasses of `dict` and `str`. They print as their base class does,
and carry with them that they order by value, or are a place.
"""

import os
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from schemas.errors import Code, Problem

Document: TypeAlias = dict[str, Any]

#: By dotted path, how a typed collection reads an operand. A cast never fails: an operand that it
#: does not recognise comes back unchanged.
Casts: TypeAlias = Mapping[str, Callable[[Any], Any]]

MAX_DEPTH = 200
#: A request may nest deeper than a document, for the envelope around it.
MAX_REQUEST_DEPTH = MAX_DEPTH + 10
MAX_ID_BYTES = 400
MAX_DOCUMENT_BYTES = 32 << 20
INT32 = range(-(1 << 31), 1 << 31)
INT64 = range(-(1 << 63), 1 << 63)


@dataclass(frozen=True, slots=True)
class JavaScript:
    """Stored code, never run. bson's own class is a `str`, which would be printed as one."""

    source: str


class Cidr(Document):
    """A `cidr` field's returned form."""

    __slots__ = ()


class CidrText(str):
    """An `_id` made from a `cidr` field."""

    __slots__ = ()


class VersionText(str):
    """An `_id` made from a `version` field."""

    __slots__ = ()


class Point(Document):
    """A `point` field's returned form."""

    __slots__ = ()


def new_id() -> str:
    """Return a time-ordered, URL-safe id: microseconds, then 64 random bits."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(8).hex()}"


def check_depth(value: Any, limit: int = MAX_DEPTH) -> None:
    """Refuse a value that nests too deeply. Iterative, since every later walk recurses."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
    if level:
        raise too_deep()


def too_deep() -> Problem:
    return Problem(Code.LIMIT_EXCEEDED, f"A document may nest at most {MAX_DEPTH} levels deep.")
