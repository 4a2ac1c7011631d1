"""Aggregation: a pipeline is parsed whole, then run as a chain of iterators over one snapshot.

The leading stages that the planner can run faster are handed to it: `$match`, `$geoNear`, `$sort`
with its limit, `$count`, and on a typed collection `$group`.

`stage` defines a stage, and the other modules implement the stages. This folder may import
`selection` and `planning` from `read`, and `engine`, `query` and `codec`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from schemas import extjson
from schemas.definitions import split_name
from schemas.errors import answer_too_large
from schemas.values import Document, check_depth
from storage.engine.rows import RowRecords
from storage.engine.store import Snapshot
from storage.query.projection.reshape import RESHAPES
from storage.read.pipeline import grouping, joins, nearness, networks, streams
from storage.read.pipeline.columnar import Unsuitable, group_rows
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, bad, paths_read, through
from storage.read.planning.plans import RowScan
from storage.read.selection import Selection

_MAX_STAGES = 200
_STAGES: dict[str, Callable[[Context, str, Any], Stage]] = {
    **dict.fromkeys(RESHAPES, streams.reshape),
    "$match": streams.match,
    "$sort": streams.sort,
    "$limit": streams.cut,
    "$skip": streams.cut,
    "$sample": streams.sample,
    "$unwind": streams.unwind,
    "$facet": streams.facet,
    "$group": grouping.group,
    "$bucket": grouping.bucket,
    "$count": grouping.count,
    "$lookup": joins.lookup,
    "$lookupNetwork": networks.lookup_network,
    "$geoNear": nearness.geo_near,
}


def aggregate(
    snapshot: Snapshot,
    name: str,
    pipeline: list[Any],
    stage_bytes: int,
    answer_bytes: int,
    encode: Callable[[Document], bytes] = extjson.dumps,
    hint: str | Document | None = None,
) -> list[bytes]:
    """Return the answer's documents, each encoded. A missing collection is an empty one."""
    casts = snapshot.named_or_empty(name).collection.codec.casts
    context = Context(snapshot, split_name(name)[0], stage_bytes, casts, _parse, _select)
    answer, size = [], 0
    for document in _select(context, name, _parse(context, pipeline), hint):
        answer.append(_encoded(encode, document))
        if (size := size + len(answer[-1]) + 1) > answer_bytes:
            raise answer_too_large(answer_bytes)
    return answer


def transform(
    snapshot: Snapshot, database: str, pipeline: list[Any], stage_bytes: int, source: list[Document]
) -> list[Document]:
    """Run a pipeline over documents that are in no collection."""
    context = Context(snapshot, database, stage_bytes, {}, _parse, _select)
    return list(through(_parse(context, pipeline), iter(source)))


def _encoded(encode: Callable[[Document], bytes], document: Document) -> bytes:
    try:
        return encode(document)
    except (TypeError, RecursionError):  # Joins and groups can nest deeper than can be encoded.
        check_depth(document)
        raise


def _parse(context: Context, pipeline: Any) -> list[Stage]:
    if type(pipeline) is not list or len(pipeline) > _MAX_STAGES:
        raise bad(
            f"A pipeline is an array of up to {_MAX_STAGES} stages, not {extjson.show(pipeline)}"
        )
    stages: list[Stage] = []
    for raw in pipeline:
        if type(raw) is not dict or len(raw) != 1:
            raise bad(f"A stage is an object with one member, not {extjson.show(raw)}")
        [(name, spec)] = raw.items()
        if name == "$sortByCount":
            stages += _parse(context, grouping.sort_by_count(spec))
        elif name not in _STAGES:
            raise bad(f"The stage {extjson.show(name)} is not supported")
        elif name == "$geoNear" and stages:
            raise bad("$geoNear must be the first stage")
        else:
            stages.append(_STAGES[name](context, name, spec))
        if stages[-1].name not in ("$match", "$sort", "$limit", "$skip", "$sample", "$geoNear"):
            context = replace(context, casts={})
    return [
        streams.sort(context, "$sort", stage.spec, _wanted(stages[number + 1 :]))
        if stage.name == "$sort"
        else stage
        for number, stage in enumerate(stages)
    ]


def _select(
    context: Context, name: str, stages: list[Stage], hint: str | Document | None = None
) -> Documents:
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
    first = stages[0] if stages else None
    if first and (counted := grouping.counter(first)):
        total = selection.count()
        return through(stages[1:], iter([counted(total)] if total else []))
    # Even a group depends on a `$sort`, which decides whether 1 or 1.0 becomes its `_id`.
    if sort or next((stage.needs_order for stage in stages if stage.needs_order is not None), True):
        matches = selection.ordered(_wanted(stages))
    else:
        matches = selection.unordered()
        scans = isinstance(selection.plan, RowScan) and selection.vector.exact
        scans = scans and records.read_set is None  # The kernel would not note what it reads.
        if first and first.name == "$group" and isinstance(records, RowRecords) and scans:
            with suppress(Unsuitable):
                groups = group_rows(
                    records, selection.vector.predicate, first.spec, Memory(context, "$group")
                )
                return through(stages[1:], groups)
    return through(stages, map(selection.document, matches))


def _wanted(stages: list[Stage]) -> int | None:
    """Return how many input documents the stages need, or None if no `$limit` bounds that."""
    skipped = 0
    for stage in stages:
        if stage.name == "$limit":
            return int(skipped + stage.spec)
        if stage.name == "$skip":
            skipped += stage.spec
        elif stage.name not in (*RESHAPES, "$lookup", "$lookupNetwork", "$geoNear"):
            break
    return None
