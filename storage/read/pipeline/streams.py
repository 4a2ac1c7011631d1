"""The stages that filter, order, cut and unwind a stream of documents."""

import heapq
import random
from collections.abc import Callable
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from bson import Int64

from schemas.values import Document
from storage.budget import check, paced, paced_sort
from storage.query.arguments import (
    ABSENT,
    Form,
    Unfit,
    an_object,
    boolean,
    expected,
    int64,
    numeric,
    text,
)
from storage.query.expressions import Compiler
from storage.query.expressions.accumulators import size_of
from storage.query.expressions.values import failure
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import Expr, Near, leaves_of, paths_of
from storage.query.filter.parser import parse_filter
from storage.query.numbers import clamped
from storage.query.paths import MISSING, descend
from storage.query.projection.reshape import RESHAPES, with_value
from storage.query.sort import parse_sort
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Memory,
    Stage,
    bad,
    checked,
    path_of,
    paths_read,
    through,
)
from storage.spill import Sorter, Spool

_COUNTS = {
    "$limit": int64(5107201).at_least(0, 5107201).at_least(1, 15958),
    "$skip": int64(5107200).at_least(0, 5107200),
}
_SAMPLE = Form(
    28745, 28748, size=numeric(28746).then(clamped).at_least(0, 28747).strict.needed(28749)
)
_UNWIND = Form(
    15981,
    28811,
    path=text(28808)
    .that(len, 28812, "a path")
    .that(lambda it: it[0] == "$", 28818, 'a path such as "$tags"')
    .strict.needed(28812),
    includeArrayIndex=text(28810)
    .that(len, 28810, "a name")
    .that(lambda it: it[0] != "$", 28822, "a name with no $")
    .strict,
    preserveNullAndEmptyArrays=boolean(28809).strict.optional(False),
)


def reshape(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    apply, reads, keeps_rest = RESHAPES[name](compiler, name, spec)
    return Stage(
        name, spec, lambda stream: map(apply, stream), reads, keeps_rest, None, compiler.correlated
    )


def match(context: Context, name: str, spec: Any) -> Stage:
    tree = parse_filter(an_object(15959).read(spec), context.casts)
    if any(isinstance(leaf, Near) for leaf in leaves_of(tree)):
        raise bad("$match cannot sort by distance; use $geoNear", 5626500)
    test = compile_filter(tree)
    correlated = any(isinstance(leaf, Expr) and leaf.correlated for leaf in leaves_of(tree))
    return Stage(
        name, spec, lambda stream: filter(test, stream), paths_of(tree), correlated=correlated
    )


def sort(context: Context, name: str, spec: Any, keep: int | None = None) -> Stage:
    """Build a `$sort`. `keep` is how many documents the later stages need, if that is known."""
    order = parse_sort(an_object(15973).read(spec))
    if not order.fields:
        raise bad("$sort needs at least one field", 15976)

    run = partial(sorted_by, context, order.key, keep)
    return Stage(name, spec, run, frozenset(path for path, _ in order.fields), needs_order=True)


def sorted_by(
    context: Context, key: Callable[[Document], bytes], keep: int | None, stream: Documents
) -> Documents:
    sorter = Sorter[Document](context.room, keep)
    for document in stream:
        check()
        sorter.add(key(document), document, size_of(document))
    yield from map(itemgetter(1), sorter)


def cut(context: Context, name: str, spec: Any) -> Stage:
    count = _COUNTS[name].read(spec)
    span = (count,) if name == "$limit" else (count, None)
    return Stage(name, count, lambda stream: islice(stream, *span), needs_order=True)


def sample(context: Context, name: str, spec: Any) -> Stage:
    size = _SAMPLE.read(spec)["size"]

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
    path, index, preserve = _UNWIND.read({"path": spec} if type(spec) is str else spec).values()
    parts, index_parts = path_of(path[1:]), () if index is ABSENT else path_of(index)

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


def redact(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    root, decide = compiler.fixed_root(), compiler.compile(spec)

    def redacted(value: Any) -> Any:
        check()
        if type(value) is list:
            return [it for it in map(redacted, paced(value)) if it is not MISSING]
        if not isinstance(value, dict) or (verdict := decide(value)) == "keep":
            return value
        if verdict == "descend":
            return {
                key: it for key, child in value.items() if (it := redacted(child)) is not MISSING
            }
        if verdict != "prune":
            raise failure(name, expected(17053, "$$KEEP, $$PRUNE or $$DESCEND", verdict))
        return MISSING

    def run(stream: Documents) -> Documents:
        for root[0] in stream:
            if (kept := redacted(root[0])) is not MISSING:
                yield kept

    return Stage(name, spec, run, None, correlated=compiler.correlated)


def facet(context: Context, name: str, spec: Any) -> Stage:
    if type(spec) is not dict or not spec:
        raise expected(40169, "an object of pipelines", spec)
    for key, raw in spec.items():
        if len(path_of(key)) > 1:
            raise expected(16412, "names with no dot", key)
        if type(raw) is not list or any(type(stage) is not dict for stage in raw):
            raise expected(40171 if type(raw) is list else 40170, "arrays of stages", raw)
    branches = {key: context.parse(context, raw) for key, raw in spec.items()}
    for stage in chain.from_iterable(branches.values()):
        if stage.is_source or stage.name in ("$facet", "$geoNear"):
            raise Unfit(40600, f"cannot hold {stage.name}")

    def run(stream: Documents) -> Documents:
        memory, shared = (
            Memory(context, name),
            Spool[Document](context.room, context.room.stage_bytes),
        )
        for document in stream:
            shared.add(document, size_of(document))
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
