"""Aggregation: a pipeline is parsed whole, then run as a chain of iterators over one snapshot.

The leading stages that the planner can run faster are handed to it: `$match`, `$geoNear`, `$sort`
with its limit, `$count`, and on a typed collection `$group`.

`stage` defines a stage, and the other modules implement the stages. This folder may import
`selection` and `planning` from `read`, and `engine`, `query` and `codec`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from schemas import extjson
from schemas.definitions import Definition, Options, split_name
from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.values import Document, check_depth
from storage.engine.rows import RowRecords
from storage.engine.store import Snapshot
from storage.query.arguments import Unfit
from storage.query.collation import collating, collation_of, current
from storage.query.projection.reshape import RESHAPES
from storage.query.scores import Scored
from storage.query.terms import NO_TERMS, Terms
from storage.read.pipeline import (
    buckets,
    gaps,
    grouping,
    joins,
    nearness,
    networks,
    sources,
    streams,
    windows,
)
from storage.read.pipeline.columnar import Unsuitable, group_rows
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Memory,
    Stage,
    bad,
    casts_of,
    collection_in,
    paths_read,
    through,
)
from storage.read.planning.plans import RowScan
from storage.read.selection import Selection
from storage.spill import Room

_MAX_STAGES = 200
#: These stages give one document for each that they take.
_ONE_FOR_ONE = (*RESHAPES, "$lookup", "$graphLookup", "$lookupNetwork", "$geoNear")
#: Each of these parses a stage from its name and its operand. It may raise `Unfit`.
STAGES: dict[str, Callable[[Context, str, Any], Stage]] = {
    **dict.fromkeys(RESHAPES, streams.reshape),
    "$match": streams.match,
    "$sort": streams.sort,
    "$limit": streams.cut,
    "$skip": streams.cut,
    "$sample": streams.sample,
    "$unwind": streams.unwind,
    "$redact": streams.redact,
    "$facet": streams.facet,
    "$group": grouping.group,
    "$count": grouping.count,
    "$bucket": buckets.bucket,
    "$bucketAuto": buckets.bucket_auto,
    "$setWindowFields": windows.set_window_fields,
    "$densify": gaps.densify,
    "$lookup": joins.lookup,
    "$graphLookup": joins.graph_lookup,
    "$lookupNetwork": networks.lookup_network,
    "$unionWith": sources.union_with,
    "$documents": sources.documents,
    "$geoNear": nearness.geo_near,
}
#: Each of these stands for some other stages.
ALIASES: dict[str, Callable[[Any], list[Document]]] = {
    "$sortByCount": grouping.sort_by_count,
    "$fill": gaps.fill,
}


@contextmanager
def aggregation(
    snapshot: Snapshot,
    name: str,
    pipeline: list[Any],
    room: Room,
    hint: str | Document | None = None,
    terms: Terms = NO_TERMS,
) -> Iterator[Documents]:
    """Give a pipeline's documents to a `with` block. A missing collection is an empty one."""
    options = snapshot.catalog.options_of(name)
    with terms.applied(options.collation):
        context = Context(
            snapshot, split_name(name)[0], room, casts_of(snapshot, name), _parse, _select
        )
        yield _select(context, name, _parse(context, pipeline), hint)


def encoded(documents: Documents, encode: Callable[[Document], bytes]) -> Iterator[bytes]:
    for document in documents:
        try:
            yield encode(document)
        except (TypeError, RecursionError):  # Joins and groups can nest deeper than can be encoded.
            check_depth(document)
            raise


def transform(
    snapshot: Snapshot, database: str, pipeline: list[Any], room: Room, source: list[Document]
) -> Documents:
    """Run a pipeline over documents that are in no collection."""
    context = Context(snapshot, database, room, {}, _parse, _select)
    return through(_parse(context, pipeline), iter(source))


def check_view(snapshot: Snapshot, view: Definition) -> None:
    """Refuse a view whose pipeline is not valid, or that would read itself."""
    room, database = Room(0, Path(), 0), split_name(view.name)[0]
    context = Context(snapshot, database, room, {}, _parse, _select, (view.name,))
    with collating(collation_of(view.options.collation)):
        _unfolded(context, view.options)


def _unfolded(context: Context, view: Options) -> tuple[str, list[Stage]]:
    """Return the collection under a view, and the stages that make the view of it."""
    name, pipeline = collection_in(context, view.view_on), extjson.loads(view.pipeline)
    while True:
        if collation_of(view.collation) != current():
            reason = "A view must have the collation of the query, and of any view that it reads"
            raise bad(reason, Mongo.OptionNotSupportedOnView)
        context = context.entering(name)
        if not (view := context.snapshot.catalog.options_of(name)).view_on:
            return name, _parse(replace(context, casts=casts_of(context.snapshot, name)), pipeline)
        name, pipeline = (
            collection_in(context, view.view_on),
            extjson.loads(view.pipeline) + pipeline,
        )


def _parse(context: Context, pipeline: Any) -> list[Stage]:
    if type(pipeline) is not list or any(type(raw) is not dict for raw in pipeline):
        raise bad(
            f"A pipeline is an array of objects, not {extjson.show(pipeline)}", Mongo.TypeMismatch
        )
    if len(pipeline) > _MAX_STAGES:
        raise bad(f"A pipeline has up to {_MAX_STAGES} stages, not {len(pipeline)}", 7749501)
    stages: list[Stage] = []
    for raw in pipeline:
        for stage in _stages_of(context, raw):
            if stages and (stage.is_source or stage.name == "$geoNear"):
                raise bad(
                    f"{stage.name} must be the first stage", 40602 if stage.is_source else 40603
                )
            if (
                stages
                and stage.name == "$match"
                and "$text" in stage.spec
                and {it.name for it in stages} != {"$match"}
            ):
                raise bad("A $match with $text must be the first stage", 17313)
            stages.append(stage)
            if stage.name not in ("$match", "$sort", "$limit", "$skip", "$sample", "$geoNear"):
                context = replace(context, casts={})
    return [
        streams.sort(context, "$sort", stage.spec, _wanted(stages[number + 1 :]))
        if stage.name == "$sort"
        else stage
        for number, stage in enumerate(stages)
    ]


def _stages_of(context: Context, raw: Document) -> list[Stage]:
    if len(raw) != 1:
        raise bad(f"A stage is an object with one member, not {extjson.show(raw)}", 40323)
    [(name, spec)] = raw.items()
    if name in ("$out", "$merge"):
        raise bad(f"{name} must be the last stage, and not in a view or a nested pipeline", 40601)
    if name not in STAGES and name not in ALIASES:
        raise bad(f"The stage {extjson.show(name)} is not supported", 40324)
    try:
        return (
            _parse(context, ALIASES[name](spec))
            if name in ALIASES
            else [STAGES[name](context, name, spec)]
        )
    except Unfit as unfit:
        raise unfit.told(Code.BAD_PIPELINE, name) from None


def _select(
    context: Context, name: str, stages: list[Stage], hint: str | Document | None = None
) -> Documents:
    if stages and stages[0].is_source:
        return through(stages, iter(()))
    if context.snapshot.catalog.is_view(name):
        name, first_stages = _unfolded(
            context.entering(name), context.snapshot.catalog.options_of(name)
        )
        return _select(context, name, [*first_stages, *stages], hint)
    records = context.snapshot.named_or_empty(name)
    filters, sort = list[Document](), None
    if stages and stages[0].name == "$geoNear":
        near, stage = nearness.planned(records, stages[0].spec)
        filters, stages = [near], [stage, *stages[1:]]
    while stages and (stages[0].name == "$match" or (stages[0].name == "$sort" and not sort)):
        head, *stages = stages
        if head.name == "$match":
            filters.append(head.spec)
        else:
            sort = head.spec
    filter = filters[0] if len(filters) == 1 else {"$and": filters} if filters else {}
    selection = Selection(records, filter, sort, paths_read(stages), hint)
    if selection.is_scored:
        stages = list(map(_keeping_scores, stages))
    first = stages[0] if stages else None
    if first and (counted := grouping.counter(first)):
        total = selection.count()
        return through(stages[1:], iter([counted(total)] if total else []))
    # Even a group depends on a `$sort`, which decides whether 1 or 1.0 becomes its `_id`.
    if sort or next((stage.needs_order for stage in stages if stage.needs_order is not None), True):
        matches = selection.ordered(_wanted(stages), room=context.room)
    else:
        matches = selection.unordered()
        scans = isinstance(selection.plan, RowScan) and selection.vector.exact
        scans = scans and not current()  # The kernel would neither collate,
        scans = scans and records.read_set is None  # nor note what it reads.
        if first and first.name == "$group" and isinstance(records, RowRecords) and scans:
            with suppress(Unsuitable):
                groups = group_rows(
                    records, selection.vector.predicate, first.spec, Memory(context, "$group")
                )
                return through(stages[1:], groups)
    return through(stages, map(selection.document, matches))


def _keeping_scores(stage: Stage) -> Stage:
    """Have a stage that makes documents from one document give them its text score."""
    if stage.name not in (*_ONE_FOR_ONE, "$unwind", "$redact"):
        return stage

    def run(stream: Documents) -> Documents:
        for document in stream:
            made = stage.run(iter([document]))
            yield from (
                (Scored(it).scoring(document.score) for it in made)
                if type(document) is Scored
                else made
            )

    return replace(stage, run=run)


def _wanted(stages: list[Stage]) -> int | None:
    """Return how many input documents the stages need, or None if no `$limit` bounds that."""
    skipped = 0
    for stage in stages:
        if stage.name == "$limit":
            return int(skipped + stage.spec)
        if stage.name == "$skip":
            skipped += stage.spec
        elif stage.name not in _ONE_FOR_ONE:
            break
    return None
