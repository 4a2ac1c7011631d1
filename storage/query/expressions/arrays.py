"""The expression operators on arrays, sets and objects."""

import math
from collections.abc import Iterator
from typing import Any

from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check, paced, paced_sort
from storage.query.arithmetic import NUMBERS
from storage.query.expressions.compiler import Compiler, Evaluate, call, function, syntax
from storage.query.expressions.values import (
    ExpressionError,
    array,
    bounded,
    compare,
    expected,
    gathered,
    integer,
    is_null,
    is_true,
    limit_length,
    text,
)
from storage.query.paths import MISSING

function("$size", 1, nulls=True)(lambda value: len(array(value)))
function("$isArray", 1, nulls=True)(lambda value: type(value) is list)
function("$isNumber", 1, nulls=True)(lambda value: type(value) in NUMBERS)
function("$reverseArray", 1)(lambda value: array(value)[::-1])
function("$allElementsTrue", 1, nulls=True)(lambda value: all(map(is_true, paced(array(value)))))
function("$anyElementTrue", 1, nulls=True)(lambda value: any(map(is_true, paced(array(value)))))


@function("$arrayElemAt", 2)
def _element(values: Any, position: Any) -> Any:
    size, at = len(array(values)), integer(position)
    return values[at] if -size <= at < size else MISSING


function("$first", 1)(lambda value: _element(value, 0))
function("$last", 1)(lambda value: _element(value, -1))


@function("$in", 2, nulls=True)
def _in(value: Any, values: Any) -> bool:
    return _position(value, values, range(len(array(values)))) >= 0


@function("$indexOfArray", 2, 4, nulls=True)
def _index_of(values: Any, value: Any, start: Any = 0, end: Any = (1 << 31) - 1) -> int | None:
    if is_null(values):
        return None
    return _position(value, values, range(len(array(values)))[integer(start, 0) : integer(end, 0)])


def _position(value: Any, values: list[Any], positions: range) -> int:
    for at in positions:
        check()
        if compare(value, values[at]) == 0:
            return at
    return -1


@function("$concatArrays", 0, math.inf)
def _concat(*arrays: Any) -> list[Any]:
    limit_length(sum(len(array(values)) for values in arrays))
    joined: list[Any] = []
    for values in arrays:
        joined += values
    return bounded(joined)


@function("$slice", 2, 3)
def _slice(values: Any, first: Any, count: Any = MISSING) -> list[Any]:
    values, at = array(values), integer(first)
    if count is MISSING:
        return list(values[:at] if at >= 0 else values[at:])
    return list(values[at:][: integer(count, 1)])


@function("$range", 2, 3, nulls=True)
def _range(start: Any, end: Any, step: Any = 1) -> list[int]:
    numbers = range(integer(start), integer(end), integer(step))
    limit_length(len(numbers) * 8)  # Each number counts eightfold, since it is a new object.
    return list(paced(numbers))


def _set(values: Any) -> dict[bytes, Any]:
    found: dict[bytes, Any] = {}
    for value in paced(array(values)):
        found.setdefault(order_key(value), value)
    return found


@function("$setUnion", 0, math.inf)
def _union(*arrays: Any) -> list[Any]:
    found = _set(_concat(*arrays))
    return [found[key] for key in paced_sort(found)]


@function("$setIntersection", 0, math.inf)
def _intersection(*arrays: Any) -> list[Any]:
    first, *others = list(map(_set, arrays)) or [{}]
    common = [key for key in paced(first) if all(key in other for other in others)]
    return [first[key] for key in paced_sort(common)]


@function("$setDifference", 2)
def _difference(left: Any, right: Any) -> list[Any]:
    excluded = _set(right)
    return [value for key, value in paced(_set(left).items()) if key not in excluded]


@function("$setEquals", 2, math.inf, nulls=True)
def _equals(*arrays: Any) -> bool:
    return len({frozenset(_set(values)) for values in arrays}) == 1


@function("$setIsSubset", 2, nulls=True)
def _is_subset(left: Any, right: Any) -> bool:
    return _set(left).keys() <= _set(right).keys()


def _object(value: Any) -> Document:
    if not isinstance(value, dict):
        raise expected("an object", value)
    return value


@function("$mergeObjects", 0, math.inf, nulls=True)
def _merge(*values: Any) -> Document:
    objects = values[0] if len(values) == 1 and type(values[0]) is list else values
    merged: Document = {}
    for value in objects:
        check()
        merged |= {} if is_null(value) else _object(value)
    return bounded(merged)


@function("$objectToArray", 1)
def _pairs(value: Any) -> list[Document]:
    return [{"k": name, "v": child} for name, child in paced(_object(value).items())]


@function("$arrayToObject", 1)
def _from_pairs(pairs: Any) -> Document:
    document = {}
    for pair in paced(array(pairs)):
        match pair:
            case [name, value] | {"k": name, "v": value} if len(pair) == 2 and type(pair) is type(
                pairs[0]
            ):
                if "\0" in text(name):
                    raise ExpressionError("cannot make a name that holds NUL")
                document[str(name)] = value
            case _:
                raise expected("pairs that are all [k, v] or all {k, v}", pair)
    return document


def _input(compiler: Compiler, name: str, members: Document) -> Evaluate:
    return call(name, array, [compiler.compile(members["input"])], nulls=False)


@syntax("$map")
def _map(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = compiler.members(name, operand, ("input", "in"), ["as"])
    source = _input(compiler, name, members)
    with compiler.scope(members.get("as", "this")) as [this]:
        body = compiler.compile(members["in"])

    def results(document: Document, values: list[Any]) -> Iterator[Any]:
        for this[0] in values:
            check()
            yield body(document)

    def evaluate(document: Document) -> list[Any] | None:
        return None if (values := source(document)) is None else gathered(results(document, values))

    return evaluate


@syntax("$filter")
def _filter(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = compiler.members(name, operand, ("input", "cond"), ("as", "limit"))
    source = _input(compiler, name, members)
    limit = call(
        name, lambda n: integer(n, 1), [compiler.compile(members.get("limit"))], nulls=False
    )
    with compiler.scope(members.get("as", "this")) as [this]:
        test = compiler.compile(members["cond"])

    def evaluate(document: Document) -> list[Any] | None:
        if (values := source(document)) is None:
            return None
        kept, most = list[Any](), limit(document)
        for this[0] in values:
            check()
            if len(kept) != most and is_true(test(document)):
                kept.append(this[0])
        return kept

    return evaluate


@syntax("$reduce")
def _reduce(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    members = compiler.members(name, operand, ("input", "initialValue", "in"))
    source, initial = _input(compiler, name, members), compiler.compile(members["initialValue"])
    with compiler.scope("this", "value") as [this, value]:
        body = compiler.compile(members["in"])

    def evaluate(document: Document) -> Any:
        if (values := source(document)) is None:
            return None
        value[0] = initial(document)
        for this[0] in values:
            check()
            value[0] = body(document)
        return value[0]

    return evaluate
