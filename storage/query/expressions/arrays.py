"""The expression operators on arrays."""

from collections.abc import Iterator
from typing import Any

from schemas.ordering import invert
from schemas.values import Document
from storage.budget import check, paced, paced_sort
from storage.query.arguments import ABSENT, ANY, Form, Unfit, array, boolean, expected, int32
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.declarations import call, function, syntax
from storage.query.expressions.strings import SPAN
from storage.query.expressions.values import (
    bounded,
    compare,
    gathered,
    is_true,
    key_of,
    limit_length,
)
from storage.query.paths import MISSING, descend, element_at, split

_MAP = Form(16878, 16879, input=ANY.needed(16880), as_=ANY, in_=ANY.needed(16882))
_FILTER = Form(28646, 28647, input=ANY.needed(28648), as_=ANY, cond=ANY.needed(28650), limit=ANY)
_REDUCE = Form(
    40075, 40076, input=ANY.needed(40077), initialValue=ANY.needed(40078), in_=ANY.needed(40079)
)
_SORT = Form(2942500, 2942501, input=ANY.needed(2942502), sortBy=ANY.needed(2942503))
_ZIP = Form(
    34460,
    34464,
    inputs=array(34461).strict.optional([]),
    useLongestLength=boolean(34463).strict.optional(False),
    defaults=array(34462).strict.optional([]),
)

function("$size", array(17124).strict)(len)
function("$isArray", ANY)(lambda value: type(value) is list)
function("$reverseArray", array(34435))(lambda values: values[::-1])


@function("$arrayElemAt", array(28689), int32(28690, 28691))
def _element(values: list[Any], at: int) -> Any:
    return values[at] if -len(values) <= at < len(values) else MISSING


function("$first", array(28689))(lambda values: _element(values, 0))
function("$last", array(28689))(lambda values: _element(values, -1))


@function("$indexOfArray", array(40090), ANY, *SPAN)
def _position(values: list[Any], value: Any, start: int = 0, end: int | None = None) -> int:
    for at in range(len(values))[start:end]:
        check()
        if compare(value, values[at]) == 0:
            return at
    return -1


function("$in", ANY, array(40081).strict)(lambda value, values: _position(values, value) >= 0)


@function("$concatArrays", more=array(28664), in_turn=True)
def _concat(*arrays: list[Any]) -> list[Any]:
    limit_length(sum(map(len, arrays)))
    joined: list[Any] = []
    for values in arrays:
        joined += values
    return bounded(joined)


@function(
    "$slice",
    array(28724),
    int32(28725, 28726),
    int32(28727, 28728).at_least(1, 28729).or_none.optional(),
)
def _slice(values: list[Any], at: int, count: int | None) -> list[Any] | None:
    if count is ABSENT:
        return values[:at] if at >= 0 else values[at:]
    return None if count is None else values[at:][:count]


_STEP = int32(34447, 34448).that(bool, 34449, "a step other than 0").strict.optional(1)


@function("$range", int32(34443, 34444).strict, int32(34445, 34446).strict, _STEP)
def _range(start: int, end: int, step: int) -> list[int]:
    numbers = range(start, end, step)
    limit_length(len(numbers) * 8)  # Each number counts eightfold, since it is a new object.
    return list(paced(numbers))


@syntax("$zip")
def _zip(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    inputs, is_longest, defaults = _ZIP.read(operand).values()
    if not inputs:
        raise Unfit(34465, "takes one or more inputs")
    if defaults and (not is_longest or len(defaults) != len(inputs)):
        raise Unfit(
            34467 if is_longest else 34466, "takes a default for each input, with useLongestLength"
        )

    def zipped(fillers: list[Any], *arrays: list[Any]) -> list[Any]:
        pairs = list(zip(arrays, fillers, strict=True))
        length = (max if is_longest else min)(map(len, arrays))
        return gathered(
            [it[at] if at < len(it) else other for it, other in pairs]
            for at in paced(range(length))
        )

    given = list(map(compiler.compile, [defaults or [None] * len(inputs), *inputs]))
    return call(name, zipped, given, [ANY, *[array(34468)] * len(inputs)], in_turn=True)


@syntax("$sortArray")
def _sort(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    raw, order = _SORT.members(operand).values()
    if type(order) is not dict and type(order) not in NUMBERS:
        raise expected(2942507, "1, -1 or an object as its order", order)
    fields = {split(path): it for path, it in order.items()} if type(order) is dict else {(): order}
    if not fields or not all(
        type(it) in NUMBERS and abs(to_double(it)) == 1 for it in fields.values()
    ):
        raise expected(2942505 if type(order) is dict else 2942506, "directions of 1 or -1", order)
    falling = {parts: to_double(direction) < 0 for parts, direction in fields.items()}

    def key(value: Any) -> bytes:
        keys = ((key_of(_sorted_part(value, parts)), falls) for parts, falls in falling.items())
        return b"".join(invert(it) if falls else it for it, falls in keys)

    return call(
        name, lambda it: list(paced_sort(it, key)), [compiler.compile(raw)], [array(2942504)]
    )


def _sorted_part(value: Any, parts: tuple[str, ...]) -> Any:
    if parts and not isinstance(value, dict):
        return None
    while parts:
        value, parts = descend(value, parts)
        if parts:
            value, parts = element_at(value, parts[0]), parts[1:]
    return None if value is MISSING else value


def _input(compiler: Compiler, name: str, raw: Any, not_array: int) -> Evaluate:
    return call(name, ANY.read, [compiler.compile(raw)], [array(not_array)])


@syntax("$map")
def _map(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    raw, variable, mapping = _MAP.members(operand).values()
    source = _input(compiler, name, raw, 16883)
    with compiler.scope("this" if variable is ABSENT else variable) as [this]:
        body = compiler.compile(mapping)

    def results(document: Document, values: list[Any]) -> Iterator[Any]:
        for this[0] in values:
            check()
            yield body(document)

    def evaluate(document: Document) -> list[Any] | None:
        return None if (values := source(document)) is None else gathered(results(document, values))

    return evaluate


@syntax("$filter")
def _filter(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    raw, variable, condition, most = _FILTER.members(operand).values()
    source = _input(compiler, name, raw, 28651)
    limit = call(name, ANY.read, [compiler.compile(most)], [int32(327391).at_least(1, 327392)])
    with compiler.scope("this" if variable is ABSENT else variable) as [this]:
        test = compiler.compile(condition)

    def evaluate(document: Document) -> list[Any] | None:
        if not (values := source(document)):
            return None if values is None else []
        kept, most = list[Any](), limit(document)
        for this[0] in values:
            check()
            if len(kept) != most and is_true(test(document)):
                kept.append(this[0])
        return kept

    return evaluate


@syntax("$reduce")
def _reduce(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    raw, start, step = _REDUCE.members(operand).values()
    source, initial = _input(compiler, name, raw, 40080), compiler.compile(start)
    with compiler.scope("this", "value") as [this, value]:
        body = compiler.compile(step)

    def evaluate(document: Document) -> Any:
        if (values := source(document)) is None:
            return None
        value[0] = initial(document)
        for this[0] in values:
            check()
            value[0] = body(document)
        return value[0]

    return evaluate
