"""A filter, parsed once into the tree of `nodes`.

A new operator is a row in `_FIELD_OPERATORS` or `_FILTER_OPERATORS`, and perhaps a new leaf.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import MappingProxyType
from typing import Any

from bson import Regex
from msgspec.structs import replace

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import regex_options, show
from schemas.networks import read_network
from schemas.operands import may_hold_networks
from schemas.values import MAX_DEPTH, Casts, Document
from storage.budget import check
from storage.query.arguments import Unfit, int64, numeric
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.collation import Collation, current, holds_text
from storage.query.expressions import Compiler
from storage.query.filter.json_schema import compile_schema
from storage.query.filter.nodes import (
    And,
    BitRelation,
    Bits,
    Compare,
    Comparison,
    ElemMatch,
    Exists,
    Expr,
    Filter,
    GeoTest,
    HasType,
    In,
    Matches,
    Mod,
    Near,
    NetworkRelation,
    NetworkTest,
    Not,
    Or,
    Size,
    leaves_of,
)
from storage.query.filter.places import parse_intersects, parse_near, parse_within
from storage.query.geo.regions import Region
from storage.query.numbers import truncated, truthy, whole
from storage.query.paths import REFERENCE_NAMES
from storage.query.patterns import BadPattern, Pattern
from storage.query.text import TextSearch
from storage.query.types import types_named

_COUNTS = range(1 << 31)
_JAVASCRIPT = ("$where", "$function", "$accumulator")


def parse_filter(raw: Document, casts: Casts = MappingProxyType({})) -> Filter:
    """Parse a filter. The empty filter is `And(())`; any other And or Or has 2 or more children."""
    if not isinstance(raw, dict):
        raise Problem(Code.BAD_FILTER, f"A filter is an object, not {show(raw)}.")
    clauses: list[Filter] = []
    for name, operand in raw.items():
        if name.startswith("$") and name not in REFERENCE_NAMES:
            if name not in _FILTER_OPERATORS:
                raise _misplaced(name)
            try:
                clauses.append(_FILTER_OPERATORS[name](name, operand, casts))
            except Unfit as unfit:
                raise unfit.told(Code.BAD_FILTER, name) from None
        elif "\0" in name or name.count(".") >= MAX_DEPTH:
            raise _bad(name, f"a path has at most {MAX_DEPTH} parts, and holds no NUL")
        elif isinstance(operand, dict) and _is_operators(operand):
            clauses.append(_operators(name, operand, casts))
        elif type(operand) in (str, int) and name not in casts and not current():
            clauses.append(Compare(name, "$eq", operand))  # The usual case needs no more calls.
        else:
            clauses.append(_literal(name, operand, casts))
    return _join(And, clauses)


def starts_with_operator(operand: Any) -> bool:
    """Say whether this is an object that starts with a field's operator."""
    return _first_name(operand) in _FIELD_NAMES


def is_condition(operand: Any) -> bool:
    """Say whether `$all` and `$pull` read an operand as operators. `$not` does not count."""
    return starts_with_operator(operand) and _first_name(operand) != "$not"


def _join(kind: type[And] | type[Or], clauses: list[Filter]) -> Filter:
    if len(clauses) == 1:
        return clauses[0]
    children: list[Filter] = []
    for clause in clauses:
        children += clause.children if isinstance(clause, kind) else (clause,)
    return children[0] if len(children) == 1 else kind(tuple(children))


def _clauses(name: str, operand: Any, casts: Casts) -> list[Filter]:
    if type(operand) is not list or not operand:
        detail = f"{name} takes an array of one or more filters, not {show(operand)}."
        raise Problem(Code.BAD_FILTER, detail)
    clauses = []
    for raw in operand:
        check()
        clauses.append(parse_filter(raw, casts))
    return clauses


def _first_name(operand: Any) -> str:
    return next(iter(operand), "") if isinstance(operand, dict) else ""


def _is_operators(operand: Any) -> bool:
    """Say whether an operand is an object of operators, rather than a value to compare with.

    An object is one of operators if its first name starts with `$`, unless it is a DBRef.
    """
    return _first_name(operand).startswith("$") and not ("$ref" in operand and "$id" in operand)


def _operators(path: str, operators: Document, casts: Casts) -> Filter:
    for name in ("$near", "$nearSphere"):
        if name in operators:  # `$near` consumes its siblings, such as `$maxDistance`.
            return _FIELD_OPERATORS[name](path, operators, casts)
    clauses = []
    for name, operand in _with_options(path, operators).items():
        if name in _JAVASCRIPT:
            raise _misplaced(name)
        if name not in _FIELD_OPERATORS:
            expected = ", ".join(_FIELD_NAMES)
            raise _bad(path, f"{show(name)} is not an operator for a field; expected {expected}")
        clauses.append(_FIELD_OPERATORS[name](path, operand, casts))
    return _join(And, clauses)


def _with_options(path: str, operators: Document) -> Document:
    """Fold `$options` into `$regex`, whose operand becomes the pair (pattern, options)."""
    if "$regex" not in operators:
        if "$options" in operators:
            raise _bad(path, "$options needs a $regex beside it")
        return operators
    source, options = operators["$regex"], operators.get("$options", "")
    if type(options) is not str:
        raise _bad(path, f"$options takes a string, not {show(options)}")
    if type(source) is Regex:
        names, own = list(operators), regex_options(source)
        # In MongoDB even an empty $options conflicts with the regex's own options, unless it comes
        # before $regex.
        if own and (options or "$options" in names[names.index("$regex") :]):
            raise _bad(path, "options are set in both $regex and $options")
        source, options = source.pattern, own or options
    elif type(source) is not str:
        raise _bad(path, f"$regex takes a string or a regular expression, not {show(source)}")
    others = {name: operand for name, operand in operators.items() if name != "$options"}
    return others | {"$regex": (source, options)}


def _literal(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex:
        return _matches(path, operand.pattern, regex_options(operand))
    return _compare("$eq", path, operand, casts)


def _matches(path: str, source: str, options: str) -> Filter:
    try:
        return Matches(path, Pattern(source, options))
    except BadPattern as reason:
        raise _bad(
            path,
            f"the regular expression {show(source)} {reason}",
            51108
            if options.strip("imsux")
            else 51091
            if "not valid" in str(reason)
            else Mongo.BadValue,
        ) from None


def _cast(path: str, operand: Any, casts: Casts) -> Any:
    return casts[path](operand) if path in casts else operand


def _compare(op: Comparison, path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex and op != "$eq":
        raise _bad(path, f"{op} cannot take a regular expression")
    value = _cast(path, operand, casts)
    return Compare(path, op, value, current() and _collation_for(value))


def _collation_for(operand: Any) -> Collation | None:
    return current() if holds_text(operand) else None


def _not_equal(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex:
        raise _bad(path, "$ne cannot take a regular expression")
    return Not(_compare("$eq", path, operand, casts))


def _in(name: str, path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is not list:
        raise _bad(path, f"{name} takes an array, not {show(operand)}")
    values, patterns = [], []
    for value in operand:
        check()
        if _is_operators(value):
            raise _bad(path, f"{name} takes values, and {show(value)} is an operator")
        if type(value) is Regex:
            patterns.append(_literal(path, value, casts))
        else:
            values.append(_cast(path, value, casts))
    return _join(
        Or,
        [In(path, tuple(values), current() and _collation_for(values)), *patterns]
        if values or not patterns
        else patterns,
    )


def _not_in(path: str, operand: Any, casts: Casts) -> Filter:
    return Not(_in("$nin", path, operand, casts))


def _exists(path: str, operand: Any, casts: Casts) -> Filter:
    return Exists(path) if truthy(operand) else Not(Exists(path))


def _not(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is Regex:
        return Not(_literal(path, operand, casts))
    if not isinstance(operand, dict) or not operand:
        raise _bad(path, f"$not takes operators or a regular expression, not {show(operand)}")
    return Not(_operators(path, operand, casts))


def _elem_match(path: str, operand: Any, casts: Casts) -> Filter:
    if not isinstance(operand, dict):
        raise _bad(path, f"$elemMatch takes an object, not {show(operand)}")
    first = _first_name(operand)
    if _is_operators(operand) and first not in _FILTER_OPERATORS and first not in REFERENCE_NAMES:
        # The operators are parsed under the array's path, so that an error names that path.
        leaf = ElemMatch(path, _of_element(_operators(path, operand, casts)), on_values=True)
    else:
        leaf = ElemMatch(path, parse_filter(operand), on_values=False)
    if any(isinstance(inner, Expr | Near) for inner in leaves_of(leaf.child)):
        raise _bad(path, "$elemMatch cannot hold $expr or $near")
    return leaf


def _of_element(filter: Filter) -> Filter:
    if isinstance(filter, And | Or):
        return type(filter)(tuple(map(_of_element, filter.children)))
    assert not isinstance(filter, Expr)
    return Not(_of_element(filter.child)) if isinstance(filter, Not) else replace(filter, path="")


def _all(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is not list:
        raise _bad(path, f"$all takes an array, not {show(operand)}")
    by_element = bool(operand) and _first_name(operand[0]) == "$elemMatch"
    clauses = []
    for value in operand:
        check()
        if by_element and _first_name(value) == "$elemMatch":
            clauses.append(_elem_match(path, value["$elemMatch"], casts))
        elif by_element or is_condition(value):
            raise _bad(path, f"$all takes only values or only $elemMatch, not {show(value)}")
        else:
            clauses.append(_literal(path, value, casts))
    return _join(And, clauses) if clauses else In(path, ())


def _size(path: str, operand: Any, casts: Casts) -> Filter:
    if (size := whole(operand)) is None or size not in _COUNTS:
        raise _bad(path, f"$size takes a whole number from 0 to {_COUNTS[-1]}, not {show(operand)}")
    return Size(path, size)


def _type(path: str, operand: Any, casts: Casts) -> Filter:
    names: set[str] = set()
    for alias in operand if type(operand) is list and operand else [operand]:
        check()
        if not (named := types_named(alias)):
            raise _bad(
                path,
                f'$type takes a type, such as "string" or 2, not {show(alias)}',
                Mongo.BadValue
                if type(alias) in (str, *NUMBERS)
                else Mongo.FailedToParse
                if operand == []
                else Mongo.TypeMismatch,
            )
        names.update(named)
    return HasType(path, frozenset(names))


def _mod(path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is list and len(operand) == 2:
        divisor, remainder = map(truncated, operand)
        if divisor and remainder is not None:
            return Mod(path, divisor, remainder)
    expected = "[divisor, remainder], within 64 bits and with a divisor other than 0"
    raise _bad(path, f"$mod takes {expected}, not {show(operand)}")


def _bits(op: BitRelation, path: str, operand: Any, casts: Casts) -> Filter:
    if type(operand) is list:
        positions = set()
        for value in operand:
            check()
            if (position := whole(value)) is None or position not in _COUNTS:
                raise _bad(path, f"{op} takes positions from 0 to {_COUNTS[-1]}, not {show(value)}")
            positions.add(position)
        return Bits(path, op, tuple((position, 1) for position in positions))
    mask = int.from_bytes(operand, "little") if isinstance(operand, bytes) else whole(operand)
    if mask is None or mask < 0:
        expected = "positions, binary data or a whole number that is not negative"
        number = Mongo.FailedToParse if type(operand) in NUMBERS else Mongo.BadValue
        raise _bad(path, f"{op} takes {expected}, not {show(operand)}", number)
    return Bits(path, op, ((0, mask),))


def _network(op: NetworkRelation, path: str, operand: Any, casts: Casts) -> Filter:
    if not may_hold_networks(casts, path):
        raise _bad(path, f"{op} works only on a cidr field of a typed collection")
    try:
        return NetworkTest(path, op, read_network(operand))
    except Problem as problem:
        detail = f"In the filter on {show(path)}, {op} cannot take {show(operand)}."
        raise Problem(Code.BAD_FILTER, f"{detail} {problem.detail}", path=path) from None


def _bad(path: str, reason: str, number: int = Mongo.BadValue) -> Problem:
    return Problem(
        Code.BAD_FILTER, f"In the filter on {show(path)}, {reason}.", path=path
    ).numbered(number)


def _misplaced(name: str) -> Problem:
    if name in _JAVASCRIPT:
        detail = f"{name} is refused: JavaScript is never run. Use the other operators instead."
    elif name in _FIELD_NAMES:
        detail = f'{name} needs a field, as in {{"field": {{"{name}": …}}}}.'
    else:
        expected = ", ".join(_FILTER_OPERATORS)
        detail = f"{show(name)} is not an operator for a filter; expected a field or {expected}."
    return Problem(Code.BAD_FILTER, detail)


def _expression(name: str, operand: Any, casts: Casts) -> Filter:
    compiler = Compiler(Code.BAD_FILTER)
    return Expr(compiler.compile(operand), compiler.paths, compiler.correlated)


def _schema(name: str, operand: Any, casts: Casts) -> Filter:
    fault_in = compile_schema(operand)
    return Expr(lambda document: fault_in(document) is None, None, False)


def _text(name: str, operand: Any, casts: Casts) -> Filter:
    def unplanned(_: Document) -> bool:
        raise Problem(Code.BAD_FILTER, "$text works only in the filter of a whole query.")

    return Expr(unplanned, None, False, TextSearch.of(operand))


def _always(name: str, operand: Any, casts: Casts) -> Filter:
    int64(Mongo.FailedToParse).that((1).__eq__, Mongo.FailedToParse, "1").read(operand)
    return And(()) if name == "$alwaysTrue" else In("_id", ())


def _sample(name: str, operand: Any, casts: Casts) -> Filter:
    share = (
        numeric(Mongo.BadValue)
        .then(to_double)
        .that(lambda it: 0 <= it <= 1, Mongo.BadValue, "0 to 1")
    )
    return _expression(name, {"$lt": [{"$rand": {}}, share.read(operand)]}, casts)


def _geo_test(parse: Callable[[Any], Region], path: str, operand: Any, casts: Casts) -> Filter:
    with _reading_places(path):
        return GeoTest(path, parse(operand))


def _within(path: str, operand: Any, casts: Casts) -> Filter:
    """With a region this is MongoDB's old name for `$geoWithin`, which some libraries still send."""
    if _is_operators(operand):
        return _geo_test(parse_within, path, operand, casts)
    return _network("$within", path, operand, casts)


def _near(name: str, path: str, operators: Any, casts: Casts) -> Filter:
    with _reading_places(path):
        return parse_near(name, path, operators)


@contextmanager
def _reading_places(path: str) -> Iterator[None]:
    try:
        yield
    except ValueError as reason:
        raise _bad(path, str(reason)) from None
    except Unfit as unfit:
        raise _bad(path, f"the search {unfit}", unfit.number) from None


#: Operators that stand where a field would. Each is given its own name, its operand and the casts.
_FILTER_OPERATORS: dict[str, Callable[[str, Any, Casts], Filter]] = {
    "$and": lambda name, operand, casts: _join(And, _clauses(name, operand, casts)),
    "$or": lambda name, operand, casts: _join(Or, _clauses(name, operand, casts)),
    "$nor": lambda name, operand, casts: Not(_join(Or, _clauses(name, operand, casts))),
    "$expr": _expression,
    "$jsonSchema": _schema,
    "$alwaysTrue": _always,
    "$alwaysFalse": _always,
    "$text": _text,
    "$sampleRate": _sample,
    "$comment": lambda name, operand, casts: And(()),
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
    "$type": _type,
    "$regex": lambda path, operand, casts: _matches(path, *operand),
    "$mod": _mod,
    "$all": _all,
    "$elemMatch": _elem_match,
    "$size": _size,
    "$bitsAllSet": partial(_bits, "$bitsAllSet"),
    "$bitsAnySet": partial(_bits, "$bitsAnySet"),
    "$bitsAllClear": partial(_bits, "$bitsAllClear"),
    "$bitsAnyClear": partial(_bits, "$bitsAnyClear"),
    "$geoWithin": partial(_geo_test, parse_within),
    "$geoIntersects": partial(_geo_test, parse_intersects),
    "$near": partial(_near, "$near"),
    "$nearSphere": partial(_near, "$nearSphere"),
    "$contains": partial(_network, "$contains"),
    "$within": _within,
    "$overlaps": partial(_network, "$overlaps"),
}
_FIELD_NAMES = (*_FIELD_OPERATORS, "$options")
