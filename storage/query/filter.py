"""A filter, parsed once into a tree that knows nothing of storage.

Every leaf is positive: it holds when *some* value at its path passes. MongoDB's negative operators
mean "no value passes", so they are `Not` over a leaf, and evaluators need no rule of their own for
them. A new operator is a row in `_FIELD_OPERATORS` or `_FILTER_OPERATORS`, and perhaps a new leaf.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import MappingProxyType
from typing import Any, Literal, TypeAlias

from bson import Decimal128, Regex

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.networks import Network, read_network
from schemas.operands import as_cidr, as_cidr_text
from schemas.values import MAX_DEPTH, Casts, Document
from storage.budget import check
from storage.query.paths import REFERENCE_NAMES

Comparison: TypeAlias = Literal["$eq", "$gt", "$gte", "$lt", "$lte"]
NetworkRelation: TypeAlias = Literal["$contains", "$within", "$overlaps"]


@dataclass(frozen=True, slots=True)
class And:
    children: "tuple[Filter, ...]"


@dataclass(frozen=True, slots=True)
class Or:
    children: "tuple[Filter, ...]"


@dataclass(frozen=True, slots=True)
class Not:
    child: "Filter"


@dataclass(frozen=True, slots=True)
class Compare:
    path: str
    op: Comparison
    value: Any


@dataclass(frozen=True, slots=True)
class In:
    path: str
    values: tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Exists:
    path: str


@dataclass(frozen=True, slots=True)
class NetworkTest:
    """The network at `path` contains, is within or overlaps `network`."""

    path: str
    op: NetworkRelation
    network: Network


@dataclass(frozen=True, slots=True)
class ElemMatch:
    """One element of the array at `path` meets all of `child`."""

    path: str
    child: "Filter"
    #: The child tests the element itself, and its leaves have the path "". Otherwise its fields.
    on_values: bool


Leaf: TypeAlias = Compare | In | Exists | NetworkTest | ElemMatch
Filter: TypeAlias = And | Or | Not | Leaf


def parse_filter(raw: Document, casts: Casts = MappingProxyType({})) -> Filter:
    """Parse a filter. The empty one is `And(())`; no other And or Or has under two children."""
    if not isinstance(raw, dict):
        raise Problem(Code.BAD_FILTER, f"A filter is an object, not {show(raw)}.")
    clauses: list[Filter] = []
    for name, operand in raw.items():
        if name.startswith("$") and name not in REFERENCE_NAMES:
            if name not in _FILTER_OPERATORS:
                raise _misplaced(name)
            clauses.append(_FILTER_OPERATORS[name](name, operand, casts))
        elif "\0" in name or name.count(".") >= MAX_DEPTH:
            raise _bad(name, f"a path has at most {MAX_DEPTH} parts, and holds no NUL")
        elif _is_operators(operand):
            clauses.append(_operators(name, operand, casts))
        elif type(operand) is Regex:
            raise _no_patterns(name)
        else:
            clauses.append(Compare(name, "$eq", _cast(name, operand, casts)))
    return _join(And, clauses)


def paths_of(filter: Filter) -> frozenset[str] | None:
    """Return the dotted paths that a filter reads, each with all below it. None means any path."""
    if isinstance(filter, Not):
        return paths_of(filter.child)
    if not isinstance(filter, And | Or):
        return frozenset({filter.path})
    paths: set[str] = set()
    for child in filter.children:
        if (more := paths_of(child)) is None:
            return None
        paths |= more
    return frozenset(paths)


def starts_with_operator(operand: Any) -> bool:
    """Say whether this is an object whose first name is an operator for a field."""
    return isinstance(operand, dict) and next(iter(operand), "") in _FIELD_OPERATORS


def truthy(value: Any) -> bool:
    """Read a flag as MongoDB does: only false, null and zero are false."""
    if type(value) is Decimal128:
        return not value.to_decimal().is_zero()
    return bool(value) if isinstance(value, int | float) else value is not None


def _join(kind: type[And] | type[Or], clauses: list[Filter]) -> Filter:
    if len(clauses) == 1:
        return clauses[0]
    children: list[Filter] = []
    for clause in clauses:
        children += clause.children if isinstance(clause, kind) else (clause,)
    return children[0] if len(children) == 1 else kind(tuple(children))


def _negate(filter: Filter) -> Filter:
    return filter.child if isinstance(filter, Not) else Not(filter)


def _clauses(name: str, operand: Any, casts: Casts) -> list[Filter]:
    if type(operand) is not list or not operand:
        detail = f"{name} takes an array of one or more filters, not {show(operand)}."
        raise Problem(Code.BAD_FILTER, detail)
    clauses = []
    for raw in operand:
        check()
        clauses.append(parse_filter(raw, casts))
    return clauses


def _is_operators(operand: Any) -> bool:
    """Tell operators from an object to compare with: the first name decides, except in a DBRef."""
    return (
        isinstance(operand, dict)
        and next(iter(operand), "").startswith("$")
        and not ("$ref" in operand and "$id" in operand)
    )


def _operators(path: str, operators: Document, casts: Casts) -> Filter:
    clauses = []
    for name, operand in operators.items():
        if name not in _FIELD_OPERATORS:
            expected = ", ".join(_FIELD_OPERATORS)
            raise _bad(path, f"{show(name)} is not an operator for a field; expected {expected}")
        clauses.append(_FIELD_OPERATORS[name](path, operand, casts))
    return _join(And, clauses)


def _cast(path: str, operand: Any, casts: Casts) -> Any:
    return casts[path](operand) if path in casts else operand


def _compare(op: Comparison, path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex and op != "$eq":
        raise _bad(path, f"{op} cannot take a regular expression")
    return Compare(path, op, _cast(path, operand, casts))


def _not_equal(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex:
        raise _bad(path, "$ne cannot take a regular expression")
    return Not(_compare("$eq", path, operand, casts))


def _in(name: str, path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is not list:
        raise _bad(path, f"{name} takes an array, not {show(operand)}")
    values = []
    for value in operand:
        check()
        if type(value) is Regex:
            raise _no_patterns(path)
        if _is_operators(value):
            raise _bad(path, f"{name} takes values, and {show(value)} is an operator")
        values.append(_cast(path, value, casts))
    return In(path, tuple(values))


def _not_in(path: str, operand: Any, casts: Casts) -> Filter:
    return Not(_in("$nin", path, operand, casts))


def _exists(path: str, operand: Any, casts: Casts) -> Filter:
    return Exists(path) if truthy(operand) else Not(Exists(path))


def _not(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex:
        raise _no_patterns(path)
    if not isinstance(operand, dict) or not operand:
        raise _bad(path, f'$not takes operators, such as {{"$gt": 1}}, not {show(operand)}')
    return _negate(_operators(path, operand, casts))


def _elem_match(path: str, operand: Any, casts: Casts) -> Filter:
    if not isinstance(operand, dict):
        raise _bad(path, f"$elemMatch takes an object, not {show(operand)}")
    first = next(iter(operand), "")
    if _is_operators(operand) and first not in _FILTER_OPERATORS and first not in REFERENCE_NAMES:
        return ElemMatch(path, _operators("", operand, {}), on_values=True)
    return ElemMatch(path, parse_filter(operand), on_values=False)


def _network(op: NetworkRelation, path: str, operand: Any, casts: Casts) -> Filter:
    if casts.get(path) not in (as_cidr, as_cidr_text):
        raise _bad(path, f"{op} works only on a cidr field of a typed collection")
    try:
        return NetworkTest(path, op, read_network(operand))
    except Problem as problem:
        detail = f"In the filter on {show(path)}, {op} cannot take {show(operand)}."
        raise Problem(Code.BAD_FILTER, f"{detail} {problem.detail}", path=path) from None


def _bad(path: str, reason: str) -> Problem:
    return Problem(Code.BAD_FILTER, f"In the filter on {show(path)}, {reason}.", path=path)


def _no_patterns(path: str) -> Problem:
    return _bad(path, "matching by regular expression is not supported")


def _misplaced(name: str) -> Problem:
    if name in _FIELD_OPERATORS:
        detail = f'{name} needs a field, as in {{"field": {{"{name}": …}}}}.'
    else:
        expected = ", ".join(_FILTER_OPERATORS)
        detail = f"{show(name)} is not an operator for a filter; expected a field or {expected}."
    return Problem(Code.BAD_FILTER, detail)


#: Operators that stand where a field would. Each is given its own name, its operand and the casts.
_FILTER_OPERATORS: dict[str, Callable[[str, Any, Casts], Filter]] = {
    "$and": lambda name, operand, casts: _join(And, _clauses(name, operand, casts)),
    "$or": lambda name, operand, casts: _join(Or, _clauses(name, operand, casts)),
    "$nor": lambda name, operand, casts: _negate(_join(Or, _clauses(name, operand, casts))),
}

#: Operators under a field. Each is given the field's path, its operand and the casts.
_FIELD_OPERATORS: dict[str, Callable[[str, Any, Casts], Filter]] = {
    "$eq": partial(_compare, "$eq"),
    "$ne": _not_equal,
    "$gt": partial(_compare, "$gt"),
    "$gte": partial(_compare, "$gte"),
    "$lt": partial(_compare, "$lt"),
    "$lte": partial(_compare, "$lte"),
    "$in": partial(_in, "$in"),
    "$nin": _not_in,
    "$exists": _exists,
    "$not": _not,
    "$elemMatch": _elem_match,
    "$contains": partial(_network, "$contains"),
    "$within": partial(_network, "$within"),
    "$overlaps": partial(_network, "$overlaps"),
}
