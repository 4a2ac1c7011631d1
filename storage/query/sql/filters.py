"""Turning SQL's conditions into filters, so that the planner can use its indexes and kernels.

A condition is true, false or unknown, so `NOT` cannot simply negate a filter. Each condition is instead
asked for the rows where it has a *wanted* truth. A filter also looks into arrays, which SQL does not. So
a test gets a guard against arrays, unless its path is known to hold none.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, Protocol, TypeAlias

from bson import ObjectId
from bson.datetime_ms import DatetimeMS
from msgspec import Struct

from schemas.ordering import NAN
from schemas.values import Casts, Document
from storage.budget import paced
from storage.query.arithmetic import NUMBERS
from storage.query.sql import values
from storage.query.sql.evaluation import Evaluator
from storage.query.sql.plan import Call, Expression, dotted, is_constant, sources_in
from storage.query.sql.scalars import like


class Fields(Protocol):
    """What is known of a collection's fields."""

    @property
    def casts(self) -> Casts: ...

    def is_flat(self, path: str) -> bool:
        """Whether no document has an array at a path, or on the way to it."""


class Narrowing(Struct, frozen=True):
    #: This matches all the wanted rows, and if it is exact no others.
    filter: Document
    is_exact: bool = True


Narrow: TypeAlias = Callable[[Fields], Narrowing]
#: This is given the fields, the column's path, the wanted truth, and the other operands' values.
_Test: TypeAlias = Callable[..., Narrowing]

_UNKNOWN, _NOTHING = Narrowing({}, False), Narrowing({"_id": {"$in": []}})
_OPERATORS = {"<": "$lt", "<=": "$lte", ">": "$gt", ">=": "$gte"}
_SWAPPED = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<=", "ip_within": "ip_holds"}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_SCALARS = NUMBERS | {bool, str, DatetimeMS, ObjectId}


def narrower(evaluator: Evaluator, condition: Expression, wanted: bool = True) -> Narrow:
    """Compile a condition on the rows of one collection."""
    [source] = evaluator.sources
    match condition:
        case Call("not", (inner,)):
            return narrower(evaluator, inner, not wanted)
        case Call("and" | "or" as word, terms):
            parts = [narrower(evaluator, it, wanted) for it in terms]
            join = all_of if (word == "and") is wanted else _any_of
            return lambda fields: join([part(fields) for part in parts])
    if not (found := column_test(condition, source)):
        return lambda _: _UNKNOWN
    name, path, operands = found
    test, read = _TESTS[name], evaluator.array(operands)
    is_written = all(map(is_constant, operands))

    def narrow(fields: Fields) -> Narrowing:
        return test(_Subject(fields, path, name, wanted, is_written), *read(None))

    if name != "=" or not wanted:
        return narrow
    operand = evaluator.compile(operands[0])

    def equate(fields: Fields) -> Narrowing:
        """This is the usual test, and mostly needs nothing done to it."""
        is_plain = type(value := operand(None)) is int or (
            type(value) is str and not values.may_spell(value)
        )
        if is_plain and path not in fields.casts and fields.is_flat(path):
            return Narrowing({path: value})
        return narrow(fields)

    return equate


def column_test(
    condition: Expression, source: int
) -> tuple[str, str, tuple[Expression, ...]] | None:
    """If a filter can make a test of a source's column, return its name, the path and its operands."""
    if path := dotted(condition, source):
        return "truth", path, ()
    if type(condition) is not Call:
        return None
    name, arguments = condition.name, condition.arguments
    if name in _SWAPPED and dotted(arguments[1], source):
        name, arguments = _SWAPPED[name], arguments[::-1]
    if name in _TESTS and (path := dotted(arguments[0], source)):
        return None if source in sources_in(arguments[1:]) else (name, path, arguments[1:])
    return None


def all_of(parts: list[Narrowing]) -> Narrowing:
    joined: Document = {}
    is_exact = True
    for part in parts:
        is_exact &= part.is_exact
        if joined.keys().isdisjoint(part.filter):
            joined |= part.filter
        else:
            joined["$and"] = [*joined.get("$and", ()), part.filter]
    return Narrowing(joined, is_exact)


def _any_of(parts: list[Narrowing]) -> Narrowing:
    if len(parts) == 1:
        return parts[0]
    if not all(part.filter for part in parts):
        return _UNKNOWN
    return Narrowing({"$or": [part.filter for part in parts]}, all(part.is_exact for part in parts))


class _Subject(Struct):
    """A column that is being tested."""

    fields: Fields
    path: str
    test: str
    wanted: bool
    #: Whether the operands are constants, whose text may stand for other types.
    is_written: bool

    def having(self, *conditions: Any, is_exact: bool = True) -> Narrowing:
        """Return the rows whose value meets any of some conditions, and is no array."""
        found = _any_of([Narrowing({self.path: it}, is_exact) for it in conditions])
        return found if self.fields.is_flat(self.path) else all_of([found, *self._guards()])

    def known(self) -> Narrowing:
        """Return the rows whose value is not NULL."""
        present = Narrowing({self.path: {"$ne": None}})
        if self.fields.is_flat(self.path):
            return present
        array = Narrowing({self.path: {"$type": "array"}})
        return all_of([_any_of([present, array]), *self._guards()[:-1]])

    def operands(self, value: Any) -> list[Any] | None:
        """Return what a value stands for in a filter, if a filter compares it as SQL does."""
        if cast := self.fields.casts.get(self.path):
            return (
                [value]
                if self.is_written and type(value) is str and cast(value) is not value
                else None
            )
        if isinstance(value, str):
            return values.spellings(value) if self.is_written else [str(value)]
        return [value] if type(value) in _SCALARS and values.equality_key(value) != NAN else None

    def _guards(self) -> list[Narrowing]:
        prefixes = accumulate(self.path.split("."), "{}.{}".format)
        return [Narrowing({it: {"$not": {"$type": "array"}}}) for it in prefixes]


def _without(found: Narrowing) -> Narrowing:
    return Narrowing({"$nor": [found.filter]})


def _among(subject: _Subject, array: Any) -> Narrowing:
    if type(array) is not list:
        return _NOTHING
    given = [it for it in paced(array) if it is not None]
    if not subject.wanted and len(given) < len(array):
        return _NOTHING
    forms = list(map(subject.operands, paced(given)))
    if None in forms:
        # A cast only makes more values equal, so the filter still finds all that SQL does.
        is_cast = subject.wanted and subject.path in subject.fields.casts
        is_plain = all(isinstance(it, str) or type(it) in _SCALARS for it in given)
        return subject.having({"$in": given}, is_exact=False) if is_cast and is_plain else _UNKNOWN
    operands = [it for each in forms for it in each or ()]
    found = subject.having({"$eq": operands[0]} if len(operands) == 1 else {"$in": operands})
    if subject.wanted:
        return found
    return all_of([subject.known(), _without(found)]) if array else _UNKNOWN


def _ordered(subject: _Subject, value: Any) -> Narrowing:
    if value is None:
        return _NOTHING
    operator = _OPERATORS[subject.test if subject.wanted else _OPPOSITE[subject.test]]
    operands = subject.operands(value)
    return subject.having(*({operator: it} for it in operands)) if operands else _UNKNOWN


def _is_null(subject: _Subject) -> Narrowing:
    if not subject.wanted:
        return subject.known()
    return (
        subject.having(None) if subject.fields.is_flat(subject.path) else _without(subject.known())
    )


def _truth(subject: _Subject) -> Narrowing:
    conditions = (True, {"$gt": 0}, {"$lt": 0}) if subject.wanted else ({"$in": [False, 0]},)
    return subject.having(*conditions)


def _like(subject: _Subject, *operands: Any) -> Narrowing:
    if not all(isinstance(it, str) for it in operands):
        return _NOTHING
    pattern = like(subject.test == "ilike", *operands)
    test = {"$regex": pattern.source, "$options": pattern.options}
    return subject.having(test if subject.wanted else {"$type": "string", "$not": test})


def _in_network(subject: _Subject, value: Any) -> Narrowing:
    if (network := values.network(value)) is None:
        return _NOTHING
    operator = "$within" if subject.test == "ip_within" else "$contains"
    return subject.having({operator: str(network)}) if subject.wanted else _UNKNOWN


_TESTS: dict[str, _Test] = {
    **dict.fromkeys(_OPERATORS, _ordered),
    "=": lambda subject, value: _among(subject, [value]),
    "in": _among,
    "is null": _is_null,
    "truth": _truth,
    "like": _like,
    "ilike": _like,
    "ip_within": _in_network,
    "ip_holds": _in_network,
}
