"""Aggregation: a pipeline is parsed whole, then run as a chain of iterators over one snapshot.

`stage` defines a stage, `access` hands the leading ones to the planner, and the other modules
implement them. This folder may import `selection` and `planning` from `read`, and
`engine`, `query` and `codec`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from schemas import extjson
from schemas.definitions import Definition, Options, split_name
from schemas.error_numbers import Mongo
from schemas.errors import Code
from schemas.values import Document, check_depth
from storage.engine.store import Snapshot
from storage.query.arguments import Unfit
from storage.query.collation import collating, collation_of, current
from storage.query.expressions import at_time, now
from storage.query.projection.reshape import RESHAPES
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
from storage.read.pipeline.access import Access, wanted
from storage.read.pipeline.stage import (
    Context,
    Documents,
    Stage,
    bad,
    casts_of,
    collection_in,
    through,
)
from storage.spill import Room

_MAX_STAGES = 200
#: Other groups can run these stages on their own documents.
_TRAVELLING = frozenset({*RESHAPES, "$match", "$unwind", "$redact", "$group"})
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


def context_for(snapshot: Snapshot, database: str, room: Room) -> Context:
    return Context(snapshot, database, room, {}, _parse, _select)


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
    with terms.applied(options.collation), at_time(now()):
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
    return through(_parse(context_for(snapshot, database, room), pipeline), iter(source))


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
        streams.sort(context, "$sort", stage.spec, wanted(stages[number + 1 :]))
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
        if name in ALIASES:
            return _parse(context, ALIASES[name](spec))
        stage = STAGES[name](context, name, spec)
    except Unfit as unfit:
        raise unfit.told(Code.BAD_PIPELINE, name) from None
    if name in _TRAVELLING and not (name == "$match" and context.casts):
        stage.recipe = partial(_remade, name, spec)
    return [stage]


def _remade(name: str, spec: Any, context: Context) -> Stage:
    return STAGES[name](context, name, spec)


def _select(
    context: Context, name: str, stages: list[Stage], hint: str | Document | None = None
) -> Documents:
    if stages and stages[0].is_source:
        return through(stages, iter(()))
    if context.snapshot.catalog.is_view(name):
        context.snapshot.confirm_catalog()
        name, first_stages = _unfolded(
            context.entering(name), context.snapshot.catalog.options_of(name)
        )
        return _select(context, name, [*first_stages, *stages], hint)
    return Access(context, name, stages, hint).documents()
