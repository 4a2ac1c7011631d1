"""How a pipeline reads its collection.

The planner takes the leading stages that it can run faster: `$match`, `$geoNear`, `$sort` with its limit,
`$count`, and on a typed collection `$group`.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from native.kernels import Match
from schemas.values import Document
from storage.engine.rows import RowRecords
from storage.query.collation import current
from storage.query.projection.reshape import RESHAPES
from storage.query.scores import Scored
from storage.read.pipeline import nearness
from storage.read.pipeline.columnar import RowGroups, Unsuitable
from storage.read.pipeline.grouping import Group
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, paths_read, through
from storage.read.planning.plans import RowScan
from storage.read.selection import Selection, select

#: These stages give one document for each that they take.
_ONE_FOR_ONE = (*RESHAPES, "$lookup", "$graphLookup", "$lookupNetwork", "$geoNear")


class Access:
    def __init__(
        self, context: Context, name: str, stages: list[Stage], hint: str | Document | None = None
    ) -> None:
        self._context = context
        records = context.snapshot.named_or_empty(name)
        filters, sort = [], None
        left: list[Stage] = []
        if stages and stages[0].name == "$geoNear":
            near, stage = nearness.planned(records, stages[0].spec)
            filters, stages = [near], [stage, *stages[1:]]
        taken = 0
        for stage in stages:
            if stage.split:
                split = stage.split(records)
                filters += [split.filter] if split.filter else []
                sort = split.sort or sort
                left += split.rest
            elif stage.name == "$match" and not left:
                filters.append(stage.spec)
            elif stage.name == "$sort" and not sort:
                sort = stage.spec
            else:
                break
            taken += 1
        filter = filters[0] if len(filters) == 1 else {"$and": filters} if filters else {}
        #: These are the stages that are left to run.
        self.stages = left + stages[taken:]
        self.selection = select(records, filter, sort, paths_read(self.stages), hint)
        self._is_sorted = bool(sort)
        if self.selection.is_scored:
            self.stages = list(map(_keeping_scores, self.stages))

    def documents(self) -> Documents:
        stages, selection = self.stages, self.selection
        if stages and (from_count := stages[0].from_count):
            total = selection.count()
            return through(stages[1:], iter([from_count(total)] if total else []))
        if selection.delegate:
            return selection.delegate(self._context, stages, self._is_ordered())
        matches = self._matches()
        if found := scanned_groups(self._context, selection, stages):
            return through(stages[1:], map(stages[0].grouper.outputs.finished, found))
        return through(stages, selection.documents(matches))

    def describe(self) -> str:
        """Choose a plan, and say what it is."""
        self._matches()
        explained = self.selection.explain()
        plan = explained["plan"]
        facts = {
            f"{plan['access']} {explained['index'] or ''}".strip(): True,
            f"in the groups {', '.join(explained.get('shards', ()))}": "shards" in explained,
            "with a filter": plan.get("filter"),
            "from the index alone": plan.get("covered") and explained["index"],
            "sorted in memory" if self.selection.needs_sorting else "in order": self._is_sorted,
            "counted in the scan": self.stages and self.stages[0].from_count,
            "grouped in the scan": _row_groups(self.selection, self.stages)
            and not self.stages[0].from_count,
        }
        return ", ".join(fact for fact, holds in facts.items() if holds)

    def _is_ordered(self) -> bool:
        # Even a group depends on a `$sort`, which decides whether 1 or 1.0 becomes its `_id`.
        for stage in () if self._is_sorted else self.stages:
            if stage.needs_order is not None:
                return stage.needs_order
        return True

    def _matches(self) -> Iterator[Match]:
        if self._is_ordered():
            return self.selection.ordered(wanted(self.stages), room=self._context.room)
        return self.selection.unordered(wanted(self.stages))


def scanned_groups(
    context: Context, selection: Selection, stages: list[Stage]
) -> Iterator[Group] | None:
    """Have a kernel make the groups of the first stage, if one can. The selection must have its plan."""
    if type(selection.plan) is RowScan and (groups := _row_groups(selection, stages)):
        with suppress(Unsuitable):
            return groups.of(
                selection.vector.predicate, stages[0].grouper.outputs, Memory(context, "$group")
            )
    return None


def _row_groups(selection: Selection, stages: list[Stage]) -> RowGroups | None:
    if not (stages and stages[0].name == "$group" and isinstance(selection.plan, RowScan)):
        return None
    records = selection.records
    # The kernel would neither sort, nor collate, nor note what it reads.
    is_plain = (
        not (selection.has_sort or stages[0].needs_order or current()) and records.read_set is None
    )
    with suppress(Unsuitable):
        if is_plain and isinstance(records, RowRecords) and selection.vector.exact:
            return RowGroups(records, stages[0].spec)
    return None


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

    return replace(stage, run=run, recipe=None)


def wanted(stages: list[Stage]) -> int | None:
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
