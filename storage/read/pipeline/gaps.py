"""The stages that fill the gaps in a series: `$densify` adds documents, and `$fill` adds values."""

from collections.abc import Iterator
from itertools import count, groupby
from typing import Any, NamedTuple

from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.values import Document
from storage.budget import check
from storage.query.arguments import (
    ABSENT,
    ANY,
    Form,
    Unfit,
    an_object,
    array,
    expected,
    numeric,
    one_of,
    text,
)
from storage.query.arithmetic import NUMBERS, to_long
from storage.query.calendar import UNITS
from storage.query.expressions import key_of
from storage.query.expressions.accumulators import size_of
from storage.query.expressions.compiler import follow
from storage.query.expressions.dates import moved
from storage.query.expressions.maths import add, multiply
from storage.query.expressions.values import failure, is_null, or_null
from storage.query.paths import MISSING, Parts, descend
from storage.query.projection.reshape import with_value
from storage.query.types import type_name
from storage.read.pipeline.stage import Context, Documents, Stage, path_of
from storage.spill import Sorter

#: The most documents that one `$densify` may add, as in MongoDB.
MAX_ADDED = 500_000

_ZERO = key_of(0)
_NAMES = array().then(lambda names: list(map(text().read, names)))
_RANGE = Form(
    Mongo.TypeMismatch,
    step=numeric().that(lambda it: key_of(it) > _ZERO, 5733401, "a positive number").needed(),
    bounds=ANY.needed(),
    unit=one_of(UNITS, other=Mongo.FailedToParse).optional(None),
)
_DENSIFY = Form(
    field=text().needed(), partitionByFields=_NAMES.optional([]), range=an_object().needed()
)
_FILL = Form(
    partitionBy=ANY.that(
        lambda it: type(it) in (str, dict), Mongo.TypeMismatch, "a path or an object"
    ),
    partitionByFields=_NAMES,
    sortBy=an_object(),
    output=an_object().that(len, 6050203, "one or more fields").needed(),
)
_FILLING = Form(6050200, value=ANY, method=one_of(("locf", "linear"), other=6050202))


class _Range(NamedTuple):
    step: Any
    #: This is "full", "partition", or the first value and the one before which the values end.
    bounds: Any
    unit: str | None

    def values(self, start: Any) -> Iterator[Any]:
        if self.unit:
            for number in count():
                yield moved(int(start), number * self.step, self.unit)
        if key_of(zero := multiply(0, self.step)) == _ZERO:
            start = add(start, zero)  # It takes the step's type, if that is wider.
        while True:
            yield start
            start = add(start, self.step)


def densify(context: Context, name: str, spec: Any) -> Stage:
    field, fields, raw = _DENSIFY.read(spec).values()
    span, parts, partition = _range(raw), path_of(field), list(map(path_of, fields))
    if span.bounds == "partition" and not fields:
        raise Unfit(5733408, 'needs partitionByFields for the bounds "partition"')
    if any(parts[: len(it)] == it or it[: len(parts)] == parts for it in partition):
        raise Unfit(8993000, "cannot fill a field by which it partitions")
    if len(set(fields)) < len(fields) and span.bounds != "full":
        raise expected(7472501, "different fields to partition by", fields)

    def run(stream: Documents) -> Documents:
        sorter, ends = Sorter[tuple[bytes, Document]](context.room), list[Any]()
        for document in stream:
            value = _checked_value(name, _value_at(document, parts), span)
            group = b"".join(key_of(or_null(follow(document, it))) for it in partition)
            sorter.add(group + key_of(value), (group, document), size_of(document))
            if value is not None:
                ends = [pick([value, *ends], key=key_of) for pick in (min, max)]
        added = count(1)
        groups = groupby((item for _, item in sorter), lambda item: item[0])
        is_empty = True
        for _, items in groups:
            is_empty = False
            yield from dense((document for _, document in items), ends, added)
        if is_empty and not partition:
            yield from dense(iter(()), ends, added)

    def dense(documents: Documents, ends: list[Any], added: Iterator[int]) -> Documents:
        is_given = type(span.bounds) is list
        low, high = (
            span.bounds if is_given else ends if span.bounds == "full" and ends else (None, None)
        )
        end = b"\xff" if high is None else key_of(high) + b"\0" * (not is_given)
        values = None if low is None else span.values(low)
        due = values and next(values)
        template: Document | None = None if partition else {}

        def before(key: bytes) -> Documents:
            nonlocal due
            while (
                values
                and template is not None
                and (due_key := key_of(due)) < end
                and due_key <= key
            ):
                check()
                if due_key < key:
                    if next(added) > MAX_ADDED:
                        detail = f"$densify may add at most {MAX_ADDED} documents."
                        raise Problem(Code.LIMIT_EXCEEDED, detail).numbered(5897900)
                    yield with_value(template, parts, due)
                if key_of(due := next(values)) == due_key:
                    detail = "The step of $densify is too small to change its values."
                    raise Problem(Code.LIMIT_EXCEEDED, detail).numbered(5897900)

        try:
            for document in documents:
                if not is_null(value := _value_at(document, parts)):
                    template = template or _partition_of(document, partition)
                    if values is None:
                        due = next(values := span.values(value))
                    yield from before(key_of(value))
                yield document
            if high is not None:
                yield from before(end)
        except Unfit as unfit:
            raise failure(name, unfit) from None

    reads = frozenset(path[0] for path in (parts, *partition))
    return Stage(name, spec, run, reads, needs_order=True)


def _range(raw: Document) -> _Range:
    step, bounds, unit = _RANGE.read(raw).values()
    if unit and (step := to_long(step)) is None:
        raise expected(6586400, "a whole step with a unit", raw["step"])
    if type(bounds) is not list:
        one_of(("full", "partition"), 5733404, 5946802).read(bounds)
        return _Range(step, bounds, unit)
    if len(bounds) != 2:
        raise expected(5733403, "two bounds", bounds)
    low, high = bounds
    is_numeric, is_date = type(low) in NUMBERS, type(low) is DatetimeMS
    faults = {
        5733402: key_of(low) > key_of(high),
        5946800: not (is_numeric or is_date),
        5733409: is_numeric and unit,
        5733406: is_numeric and type(high) not in NUMBERS,
        5733405: is_date and type(high) is not DatetimeMS,
        5733410: is_date and not unit,
        5876900: is_numeric and len({type_name(it) for it in (low, high, step)}) > 1,
    }
    if number := next(filter(faults.get, faults), 0):
        raise expected(
            number, "rising dates with a unit, or rising numbers of the step's type", bounds
        )
    return _Range(step, bounds, unit)


def _value_at(document: Document, parts: Parts) -> Any:
    value, rest = descend(document, parts)
    return MISSING if rest else value


def _checked_value(name: str, value: Any, span: _Range) -> Any:
    if is_null(value):
        return None
    if type(value) not in NUMBERS and type(value) is not DatetimeMS:
        raise failure(name, expected(5733201, "numbers or dates", value))
    if (type(value) is DatetimeMS) != bool(span.unit):
        raise failure(name, expected(6053600, "dates with a unit, and numbers with none", value))
    return value


def _partition_of(document: Document, partition: list[Parts]) -> Document:
    template: Document = {}
    for parts in partition:
        if (value := follow(document, parts)) is not MISSING:
            template = with_value(template, parts, value)
    return template


def fill(spec: Any) -> list[Document]:
    """Return the stages that a `$fill` stands for."""
    partition, fields, order, output = _FILL.read(spec).values()
    if fields is not ABSENT:
        if partition is not ABSENT:
            raise Unfit(6050204, "takes partitionBy or partitionByFields, not both")
        partition = [f"${'.'.join(path_of(field))}" for field in fields]
        partition = {f"f{number}": path for number, path in enumerate(partition)}
    windows, constants = {}, {}
    for field, raw in output.items():
        value, method = _FILLING.read(raw).values()
        if value is not ABSENT and method is not ABSENT:
            raise expected(6050201, "a value or a method for each field, not both", raw)
        if value is not ABSENT:
            constants[field] = {"$ifNull": [f"${field}", value]}
        elif method is not ABSENT:
            windows[field] = {"$locf" if method == "locf" else "$linearFill": f"${field}"}
    window = {"partitionBy": partition, "sortBy": order, "output": windows}
    window = {name: value for name, value in window.items() if value is not ABSENT}
    return [{"$setWindowFields": window}] * bool(windows) + [{"$set": constants}] * bool(constants)
