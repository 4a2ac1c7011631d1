"""The stages that filter, order, cut and unwind a stream of documents."""

import heapq
import random
from itertools import islice
from operator import itemgetter
from typing import Any

from bson import Int64

from schemas.errors import Code
from schemas.extjson import show
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.query.arithmetic import to_long
from storage.query.expressions import Compiler
from storage.query.expressions.accumulators import size_of
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import Expr, Near, leaves_of, paths_of
from storage.query.filter.parser import parse_filter
from storage.query.paths import MISSING, descend, split_strictly
from storage.query.projection.reshape import RESHAPES, with_value
from storage.query.sort import parse_sort
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Memory,
    Stage,
    bad,
    checked,
    paths_read,
    through,
)


def reshape(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    apply, reads, keeps_rest = RESHAPES[name](compiler, name, spec)
    return Stage(
        name, spec, lambda stream: map(apply, stream), reads, keeps_rest, None, compiler.correlated
    )


def match(context: Context, name: str, spec: Any) -> Stage:
    tree = parse_filter(spec, context.casts)
    if any(isinstance(leaf, Near) for leaf in leaves_of(tree)):
        raise bad("$match cannot sort by distance; use $geoNear")
    test = compile_filter(tree)
    correlated = any(isinstance(leaf, Expr) and leaf.correlated for leaf in leaves_of(tree))
    return Stage(
        name, spec, lambda stream: filter(test, stream), paths_of(tree), correlated=correlated
    )


def sort(context: Context, name: str, spec: Any, keep: int | None = None) -> Stage:
    """Build a `$sort`. `keep` is how many documents the later stages need, if that is known."""
    order = parse_sort(spec)
    if not order.fields:
        raise bad("$sort needs at least one field")

    def run(stream: Documents) -> Documents:
        memory, held = Memory(context, name), list[tuple[bytes, int, Document]]()
        for document in stream:
            check()
            key = order.key(document)
            memory.take(size := len(key) + size_of(document))
            held.append((key, size, document))
            if keep is not None and len(held) >= 2 * keep:
                held = list(paced_sort(held, itemgetter(0)))
                memory.take(-sum(size for _, size, _ in held[keep:]))
                del held[keep:]
        yield from map(itemgetter(2), paced_sort(held, itemgetter(0)))

    return Stage(name, spec, run, frozenset(path for path, _ in order.fields), needs_order=True)


def cut(context: Context, name: str, spec: Any) -> Stage:
    count = _count(name, spec, least=int(name == "$limit"))
    span = (count,) if name == "$limit" else (count, None)
    return Stage(name, count, lambda stream: islice(stream, *span), needs_order=True)


def sample(context: Context, name: str, spec: Any) -> Stage:
    size = _count(name, Compiler().members(name, spec, ["size"])["size"], least=0)

    def run(stream: Documents) -> Documents:
        memory, held = Memory(context, name), list[tuple[float, int, Document]]()
        for number, document in enumerate(stream):
            draw = random.random()
            if len(held) < size or (held and draw > held[0][0]):
                memory.take(size_of(document))
                heapq.heappush(held, (draw, number, document))
                if len(held) > size:
                    memory.take(-size_of(heapq.heappop(held)[2]))
        yield from map(itemgetter(2), paced_sort(held))

    return Stage(name, spec, run, needs_order=False)


def unwind(context: Context, name: str, spec: Any) -> Stage:
    options = ("includeArrayIndex", "preserveNullAndEmptyArrays")
    members = Compiler().members(
        name, {"path": spec} if type(spec) is str else spec, ["path"], options
    )
    path, index, preserve = (
        members["path"],
        members.get(options[0], MISSING),
        members.get(options[1], False),
    )
    if (
        type(path) is not str
        or path[:1] != "$"
        or type(preserve) is not bool
        or not (index is MISSING or type(index) is str)
    ):
        raise bad(f'$unwind takes a path such as "$tags", a name and a flag, not {show(spec)}')
    parts = split_strictly(path[1:], Code.BAD_PIPELINE)
    index_parts = () if index is MISSING else split_strictly(str(index), Code.BAD_PIPELINE)

    def numbered(document: Document, position: Int64 | None) -> Document:
        return with_value(document, index_parts, position) if index_parts else document

    def run(stream: Documents) -> Documents:
        for document in stream:
            value, rest = descend(document, parts)
            if rest:
                value = MISSING
            if type(value) is list and value:
                for position, element in enumerate(value):
                    check()
                    yield numbered(with_value(document, parts, element), Int64(position))
            elif type(value) is list:
                if preserve:
                    # If `includeArrayIndex` names the array's own path, it keeps that field's
                    # position.
                    replaced = index_parts[: len(parts)] == parts
                    emptied = with_value(document, parts, None if replaced else MISSING)
                    yield numbered(emptied, None)
            elif preserve or not (value is None or value is MISSING):
                yield numbered(document, None)

    return Stage(name, spec, run, frozenset(p[0] for p in (parts, index_parts) if p))


def facet(context: Context, name: str, spec: Any) -> Stage:
    if type(spec) is not dict or not spec:
        raise bad(f"$facet takes an object of pipelines, not {show(spec)}")
    branches = {field_name(name, key): context.parse(context, raw) for key, raw in spec.items()}
    if any(
        stage.name in ("$facet", "$geoNear") for stages in branches.values() for stage in stages
    ):
        raise bad("$facet cannot hold $facet or $geoNear")

    def run(stream: Documents) -> Documents:
        memory = Memory(context, name)
        shared = memory.hold(stream)
        yield {
            key: memory.hold(through(stages, checked(shared))) for key, stages in branches.items()
        }

    reads = [paths_read(stages) for stages in branches.values()]
    known = [paths for paths in reads if paths is not None]
    correlated = any(stage.correlated for stages in branches.values() for stage in stages)
    return Stage(
        name,
        spec,
        run,
        frozenset().union(*known) if known == reads else None,
        False,
        True,
        correlated,
    )


def field_name(stage: str, name: Any) -> str:
    if type(name) is not str or len(split_strictly(name, Code.BAD_PIPELINE)) > 1:
        raise bad(f"{stage} takes a field's name, with no dot, not {show(name)}")
    return name


def _count(name: str, value: Any, least: int) -> int:
    count = to_long(value)
    if count is None or count < least:
        raise bad(f"{name} takes a whole number of at least {least}, not {show(value)}")
    return count
