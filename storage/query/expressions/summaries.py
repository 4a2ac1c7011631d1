"""The operators that summarise many values: in `$group`, over a window, or as expressions of an array."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from schemas.error_numbers import Mongo
from storage.budget import paced
from storage.query.arguments import (
    ANY,
    Form,
    an_object,
    array,
    coerced_long,
    expected,
    int64,
    one_of,
)
from storage.query.arithmetic import NUMBERS, to_double
from storage.query.expressions import accumulators as kinds
from storage.query.expressions.accumulators import Accumulator, ranked
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.declarations import call, call_with, syntax
from storage.query.expressions.statistics import Deviation, Percentiles
from storage.query.expressions.values import bounded
from storage.query.sort import SCORE, parse_sort


class Summary(NamedTuple):
    """A compiled accumulator."""

    kind: type[Accumulator]
    #: This gives the value to add for a document.
    value: Evaluate
    #: This gives the argument of a new accumulator, from a group's `_id`. Some kinds take none.
    setting: Evaluate | None = None

    def start(self, id: Any = None) -> Accumulator:
        if self.setting is None:
            return self.kind()
        return self.kind(self.setting(id if isinstance(id, dict) else {}))  # type: ignore[call-arg]


_Parser: TypeAlias = Callable[[Compiler, str, Any], Summary]

_PLAIN: dict[str, type[Accumulator]] = {
    "$sum": kinds.Sum,
    "$avg": kinds.Average,
    "$min": kinds.Least,
    "$max": kinds.Greatest,
    "$first": kinds.First,
    "$last": kinds.Last,
    "$push": kinds.Push,
    "$addToSet": kinds.AddToSet,
    "$mergeObjects": kinds.MergeObjects,
}
_COUNTED: dict[str, type[Accumulator]] = {
    "$firstN": kinds.FirstN,
    "$lastN": kinds.LastN,
    "$minN": kinds.Top,
    "$maxN": kinds.Top,
}
_COUNT = coerced_long(5787902).then(int64(5787903).read).at_least(1, 5787908).strict
_METHOD = one_of(["approximate"]).needed()


def _counted_form(name: str) -> Form:
    not_object = 5787801 if name in ("$firstN", "$lastN") else 5787900
    return Form(
        not_object, 5787901, n=_COUNT.needed(5787906), input=array(5788200).strict.needed(5787907)
    )


def _count_from(compiler: Compiler, name: str, raw: Any) -> Evaluate:
    before, count = compiler.varying, call(name, ANY.read, [compiler.compile(raw)], [_COUNT])
    if compiler.varying == before:
        count({})
    return count


def _plain(compiler: Compiler, name: str, operand: Any) -> Summary:
    return Summary(_PLAIN[name], compiler.compile(operand))


def _count(compiler: Compiler, name: str, operand: Any) -> Summary:
    if operand != {}:
        raise expected(Mongo.TypeMismatch, "{}", operand)
    return Summary(kinds.Sum, lambda _: 1)


def _deviation(compiler: Compiler, name: str, operand: Any) -> Summary:
    return Summary(Deviation, compiler.compile(operand), lambda _: name == "$stdDevSamp")


def _counted(compiler: Compiler, name: str, operand: Any) -> Summary:
    count, raw = _counted_form(name).members(operand).values()
    value, prepare = compiler.compile(raw), _preparation(name)
    return Summary(
        _COUNTED[name], lambda it: prepare(value(it)), _count_from(compiler, name, count)
    )


def _preparation(name: str) -> Callable[[Any], Any]:
    return partial(ranked, name == "$maxN") if _COUNTED[name] is kinds.Top else ANY.read


def _by_order(compiler: Compiler, name: str, operand: Any) -> Summary:
    count = {"n": ANY.needed(5788003)} if name.endswith("N") else {}
    form = Form(5788001, 5788002, **count, output=ANY.needed(5788004), sortBy=ANY.needed(5788005))
    members = form.members(operand)
    raw = members["sortBy"]
    order = parse_sort(
        {str(at): it for at, it in enumerate(raw)}
        if type(raw) is list
        else an_object(10065).read(raw)
    )
    # Compiling the sort's paths notes that they are read.
    compiler.compile([f"${path}" for path, _ in order.fields if path != SCORE])
    output = compiler.compile(members["output"])
    return Summary(
        kinds.Top if name.startswith("$top") else kinds.Bottom,
        lambda document: (order.key(document), output(document)),
        _count_from(compiler, name, members["n"]) if count else None,
    )


def _percentiles(compiler: Compiler, name: str, operand: Any, not_object: int = 0) -> Summary:
    wanted = {"p": ANY.needed()} if name == "$percentile" else {}
    form = Form(
        not_object or (7429703 if wanted else 7436100), input=ANY.needed(), **wanted, method=_METHOD
    )
    members = form.read(operand)
    shares = _shares(compiler.constant(members["p"], 7750300)) if wanted else None
    return Summary(Percentiles, compiler.compile(members["input"]), lambda _: shares)


def _shares(values: Any) -> list[float]:
    if type(values) is not list or not values:
        raise expected(7750301, "an array of shares", values)
    for value in values:
        if type(value) not in NUMBERS or not 0 <= to_double(value) <= 1:
            raise expected(
                7750303 if type(value) in NUMBERS else 7750302, "shares from 0 to 1", value
            )
    return list(map(to_double, values))


ACCUMULATORS: dict[str, _Parser] = {
    **dict.fromkeys(_PLAIN, _plain),
    "$count": _count,
    **dict.fromkeys(("$stdDevPop", "$stdDevSamp"), _deviation),
    **dict.fromkeys(_COUNTED, _counted),
    **dict.fromkeys(("$top", "$topN", "$bottom", "$bottomN"), _by_order),
    **dict.fromkeys(("$median", "$percentile"), _percentiles),
}


def _folded(accumulator: Accumulator, *values: Any) -> Any:
    for value in paced(values[0]) if len(values) == 1 and type(values[0]) is list else values:
        accumulator.add(value)
    return bounded(accumulator.result())


@syntax("$sum", "$avg", "$min", "$max", "$mergeObjects", "$stdDevPop", "$stdDevSamp")
def _of_arguments(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    summary, given = (
        ACCUMULATORS[name](compiler, name, None),
        compiler.arguments(operand, 0, math.inf),
    )
    return call(name, lambda *values: _folded(summary.start(), *values), given, [ANY] * len(given))


@syntax(*_COUNTED)
def _some_of_an_array(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    def some(count: int, values: list[Any]) -> Any:
        prepared = list(map(_preparation(name), paced(values)))
        return _folded(Summary(_COUNTED[name], ANY.read, lambda _: count).start(), prepared)

    return call_with(compiler, name, some, _counted_form(name), operand)


@syntax("$median", "$percentile")
def _percentiles_of_an_array(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    summary = _percentiles(compiler, name, operand, 7436201 if name == "$median" else 7436200)
    return call(name, lambda values: _folded(summary.start(), values), [summary.value], [ANY])
