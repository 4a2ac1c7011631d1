"""The stages that group documents by the range in which a value lies."""

from bisect import bisect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from schemas.extjson import show
from schemas.values import Document
from storage.query.arguments import (
    ABSENT,
    ANY,
    Form,
    Unfit,
    an_object,
    array,
    expected,
    int32,
    one_of,
)
from storage.query.arithmetic import NUMBERS, to_decimal
from storage.query.expressions import Compiler, key_of
from storage.query.expressions.accumulators import size_of
from storage.query.expressions.values import failure, or_null
from storage.read.pipeline.granularity import SERIES, rounded
from storage.read.pipeline.grouping import ACCUMULATOR_BYTES, Group, Outputs, group_key, grouping
from storage.read.pipeline.stage import Context, Documents, Memory, Stage
from storage.spill import Sorter

_COUNT = {"count": {"$sum": 1}}
_BUCKET = Form(
    40201,
    40197,
    groupBy=ANY.then(lambda raw: group_key(40202, raw)).needed(40198),
    boundaries=array(40200)
    .that(lambda it: len(it) > 1, 40192, "two or more values")
    .strict.needed(40198),
    default=ANY,
    output=an_object(40196).strict.optional(_COUNT),
)
_BUCKET_AUTO = Form(
    40240,
    40245,
    groupBy=ANY.then(lambda raw: group_key(40239, raw)).needed(40246),
    buckets=int32(40241, 40242).at_least(1, 40243).strict.needed(40246),
    output=an_object(40244).strict.optional(_COUNT),
    granularity=one_of(SERIES, 40261, 40257).strict.optional(None),
)


def bucket(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    raw, boundaries, otherwise, fields = _BUCKET.read(spec).values()
    bounds = [or_null(compiler.constant(it, 40191)) for it in boundaries]
    keys = list(map(key_of, bounds))
    for low, high in pairwise(keys):
        if low[0] != high[0] or low >= high:
            raise expected(
                40194 if low[0] == high[0] else 40193, "rising boundaries of one type", bounds
            )
    default = or_null(compiler.constant(otherwise, 40195))
    if default is not ABSENT and keys[0] <= key_of(default) < keys[-1]:
        raise expected(40199, "a default outside its boundaries", default)
    if "_id" in fields:
        raise Unfit(15948, "cannot have _id in its output")
    value = compiler.compile(raw)

    def lower_bound(document: Document) -> Any:
        found = or_null(value(document))
        if 0 < (number := bisect(keys, key_of(found))) < len(keys):
            return bounds[number - 1]
        if default is ABSENT:
            raise failure(
                name, Unfit(40066, f"has no default, and {show(found)} is outside its boundaries")
            )
        return default

    return grouping(context, name, spec, compiler, lower_bound, Outputs.parse(compiler, fields))


def bucket_auto(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    raw, count, fields, series = _BUCKET_AUTO.read(spec).values()
    identify, outputs = compiler.compile(raw), Outputs.parse(compiler, fields or _COUNT)

    def run(stream: Documents) -> Documents:
        sorter, total = Sorter[tuple[Any, list[Any]]](context.room), 0
        for document in stream:
            value, values, total = or_null(identify(document)), outputs.values(document), total + 1
            if series and (number := _unroundable(value)):
                raise failure(
                    name, expected(number, "only numbers of at least 0 with a granularity", value)
                )
            sorter.add(
                key_of(value),
                (value, values),
                sum(map(size_of, [value, *values])) + ACCUMULATOR_BYTES,
            )
        yield from map(outputs.finished, filled(sorter, max(int(total / count + 0.5), 1)))

    def filled(sorter: Sorter[tuple[Any, list[Any]]], size: int) -> Iterator[Group]:
        """Yield buckets of `size` documents, and of any more that may not be parted from the last."""
        found: Group | None = None
        memory, number, taken, end, last = Memory(context, name), 0, 0, b"", None
        for key, (value, values) in sorter:
            if found is None or (taken >= size and number < count and key >= end):
                low = value
                if series:
                    is_first = found is None or to_decimal(found.id["max"]).is_zero()
                    low = (
                        rounded(series, value, False) if is_first or not found else found.id["max"]
                    )
                if found:
                    found.id["max"] = low
                    yield found
                found = outputs.start(None)
                found.id, memory, number, taken = {"min": low}, Memory(context, name), number + 1, 0
            memory.take(found.add(outputs.rereads, values))
            taken, last = taken + 1, value
            if taken <= size:
                found.id["max"] = rounded(series, value, True) if series else value
                end = max(key_of(found.id["max"]), key + b"\0")
        if found:
            found.id["max"] = rounded(series, last, True) if series else last
            yield found

    return Stage(name, spec, run, compiler.paths, False, True, compiler.correlated)


def _unroundable(value: Any) -> int:
    if type(value) not in NUMBERS:
        return 40258
    return 40259 if to_decimal(value).is_nan() else 40260 if to_decimal(value) < 0 else 0
