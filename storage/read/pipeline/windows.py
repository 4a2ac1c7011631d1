"""`$setWindowFields`. A partition's documents can spill to disk, and only its inputs stay in memory."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from typing import Any

from schemas.error_numbers import Mongo
from schemas.values import MAX_DEPTH, Document
from storage.budget import check
from storage.query.arguments import ABSENT, ANY, Form, Unfit, an_object, expected
from storage.query.expressions import Compiler, Evaluate, key_of
from storage.query.expressions.accumulators import size_of
from storage.query.expressions.compiler import follow
from storage.query.expressions.values import bounded, failure, or_null
from storage.query.projection.reshape import with_value
from storage.query.sort import Sort, parse_sort
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Memory,
    Stage,
    checked,
    joined_reads,
    path_of,
)
from storage.read.pipeline.window_functions import FUNCTIONS, Function, Partition, Use
from storage.spill import Sorter, Spool

_FORM = Form(
    partitionBy=ANY.optional(None), sortBy=an_object().optional(None), output=an_object().needed()
)


def set_window_fields(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    raw, sort, output = _FORM.read(spec).values()
    partition_of, order = compiler.compile(raw), parse_sort(sort)
    targets = list(map(path_of, output))
    functions = [_function(compiler, it, order) for it in output.values()]
    position = path_of(order.fields[0][0]) if order.fields else ("_id",)

    def keyed(document: Document) -> tuple[bytes, bytes, Document]:
        if type(value := partition_of(document)) is list:
            raise failure(name, expected(Mongo.TypeMismatch, "no array to partition by", value))
        return key_of(or_null(value)), order.key(document) if order.fields else b"", document

    def run(stream: Documents) -> Documents:
        place = partial(follow, parts=position)
        for document, *values in over_partitions(
            context, name, map(keyed, stream), place, functions
        ):
            filled = document
            for target, value in zip(targets, values, strict=True):
                filled = with_value(filled, target, value)
            yield bounded(filled, MAX_DEPTH)

    reads = joined_reads(compiler, [*output, *dict(order.fields), position[0]])
    return Stage(name, spec, run, reads, needs_order=True, correlated=compiler.correlated)


def over_partitions(
    context: Context,
    name: str,
    keyed: Iterable[tuple[bytes, bytes, Any]],
    position: Evaluate,
    functions: list[Function],
) -> Iterator[tuple[Any, ...]]:
    """Yield each document with the functions' results. Each comes after its two sort keys."""

    def computed(items: Iterable[tuple[bytes, tuple[bytes, Any]]]) -> Iterator[tuple[Any, ...]]:
        memory, documents = (
            Memory(context, name),
            Spool[Any](context.room, context.room.stage_bytes),
        )
        keys, positions, inputs = [], [], [list[Any]() for _ in functions]
        for key, (_, document) in items:
            documents.add(document, size_of(document))
            keys.append(key)
            positions.append(position(document))
            for (value, _), column in zip(functions, inputs, strict=True):
                column.append(value(document))
            memory.take(size_of(key) + sum(size_of(column[-1]) for column in (positions, *inputs)))
        partition = Partition(keys, positions)
        results = [
            compute(partition, column)
            for (_, compute), column in zip(functions, inputs, strict=True)
        ]
        return zip(checked(documents), *results, strict=True)

    sorter = Sorter[tuple[bytes, Any]](context.room)
    for group, key, document in keyed:
        check()
        sorter.add(group + key, (group, document), size_of(document))
    for _, items in groupby(sorter, lambda item: item[1][0]):
        try:
            yield from computed(items)
        except Unfit as unfit:
            raise failure(name, unfit) from None


def _function(compiler: Compiler, raw: Any, order: Sort) -> Function:
    names = [name for name in raw if name != "window"] if type(raw) is dict else []
    if len(names) != 1 or names[0] not in FUNCTIONS:
        raise expected(Mongo.FailedToParse, "one window function in each field of its output", raw)
    with compiler.reading(names[0]):
        return FUNCTIONS[names[0]](
            Use(compiler, names[0], raw[names[0]], raw.get("window", ABSENT), order)
        )
