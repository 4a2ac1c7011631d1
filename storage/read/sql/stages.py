"""Making a pipeline of a plan's steps. The planner takes its leading `Where` and `Order`."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from typing import Any, assert_never

from msgspec import Struct

from schemas.definitions import split_name
from schemas.values import Casts, Document
from storage.codec.rows import RowCodec
from storage.engine.records import Records
from storage.query.collation import collating, collation_of
from storage.query.columnar.columns import find_column
from storage.query.expressions.accumulators import size_of
from storage.query.sort import MAX_SORT_FIELDS
from storage.query.sql.evaluation import Cells, Evaluator
from storage.query.sql.filters import all_of, narrower
from storage.query.sql.plan import (
    ONE,
    Column,
    Concatenation,
    Expression,
    Group,
    Join,
    Order,
    Plan,
    Select,
    Slice,
    Step,
    Subquery,
    Table,
    Unnest,
    Values,
    Where,
    Windows,
    dotted,
    free_columns,
    nodes_in,
    sources_in,
)
from storage.read.pipeline import context_for
from storage.read.pipeline.access import Access
from storage.read.pipeline.grouping import Grouper, Outputs, counter
from storage.read.pipeline.stage import Context, Documents, Memory, Split, Stage, checked, through
from storage.read.pipeline.streams import sorted_by
from storage.read.sql import joins, windows
from storage.spill import Spool

#: The kernel of a typed collection's groups knows these aggregates by these names.
_IN_KERNEL = {"count": "$known", "sum": "$total", "avg": "$avg", "min": "$min", "max": "$max"}


class _Fields(Struct):
    records: Records
    casts: Casts

    def is_flat(self, path: str) -> bool:
        records = self.records
        if path == "_id":
            return True
        if isinstance(codec := records.collection.codec, RowCodec):
            return find_column(codec.layout, path) is not None
        return path in records.collection.covering and all(records.gather(_has_no_array, path))


def _has_no_array(records: Records, path: str) -> bool:
    return not all(map(records.kernel.arrays, records.collection.covering[path]))


class Execution:
    """Builds the pipelines of one statement, and holds their state while it runs.

    Its pipelines can be run again on another snapshot, but by only one request at a time.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.parameters: dict[str | int, Any] = {}
        self.memos: dict[object, Any] = {}

    def rows(
        self, plan: Plan, cells: Cells, needed: Iterable[Column] = ()
    ) -> Callable[[], Iterator[Any]]:
        """Return a function that starts a plan. `needed` is read from one that has no `Select`."""
        stages = self.stages(plan, cells, needed)
        match plan.origin:
            case Table(name):
                return partial(self._read, name, stages)
            case Values(rows):
                arrays = list(map(Evaluator(self, cells, ()).array, rows))
                return lambda: through(stages, checked(array(None) for array in arrays))  # type: ignore[misc]
            case Concatenation(plans):
                parts = [self.rows(it, cells) for it in plans]
                # Plans that read no column of an enclosing query give the same rows each time.
                if cells and not free_columns(plans):
                    parts = [partial(self._again, it) for it in parts]
                return lambda: through(stages, chain.from_iterable(part() for part in parts))
        assert_never(plan.origin)

    def _read(self, table: str, stages: list[Stage]) -> Documents:
        if not (catalog := self.context.snapshot.catalog).is_view(table):
            return Access(self.context, table, stages).documents()
        context = self.context_of(table)
        if not (collation := collation_of(catalog.options_of(table).collation)):
            return context.select(context, table, stages)
        with collating(collation):  # It holds for the view's own stages, and for no others.
            whole = self._spooled(context.select(context, table, []))
        return through(stages, iter(whole))

    def _again(self, rows: Callable[[], Iterator[Any]]) -> Iterator[Any]:
        if rows not in self.memos:
            self.memos[rows] = self._spooled(rows())
        spool: Spool[Any] = self.memos[rows]
        return iter(spool)

    def _spooled(self, rows: Iterator[Any]) -> Spool[Any]:
        spool = Spool[Any](self.context.room, self.context.room.stage_bytes)
        for row in checked(rows):
            spool.add(row, size_of(row))
        return spool

    def context_of(self, table: str) -> Context:
        return context_for(self.context.snapshot, split_name(table)[0], self.context.room)

    def held(self, values: Iterator[Any], holder: str = "A subquery") -> list[Any]:
        return Memory(self.context, holder).hold(values)

    def stages(self, plan: Plan, cells: Cells, needed: Iterable[Column] = ()) -> list[Stage]:
        evaluator, stages = Evaluator(self, cells, (plan.source,)), []
        for step in plan.steps:
            stage, evaluator = self._stage(plan, step, evaluator)
            stages.append(replace(stage, reads=_paths(free_columns(step), plan.source)))
            if type(step) is Group and not step.keys:
                stages.append(_one_group(step))
        if not any(isinstance(it, Select) for it in plan.steps):
            reads = _paths(needed, plan.source)
            stages.append(Stage("$project", None, iter, reads, keeps_rest=False, needs_order=False))
        return stages

    def _stage(self, plan: Plan, step: Step, evaluator: Evaluator) -> tuple[Stage, Evaluator]:
        """Return a step's stage, and the evaluator of the rows that it gives."""
        match step:
            case Where(conditions):
                return _where(evaluator, conditions), evaluator
            case Order():
                return self._order(evaluator, step), evaluator
            case Group():
                return self._group(plan, evaluator, step)
            case Select(columns):
                array = evaluator.array(columns)
                run = lambda rows: map(array, rows)  # noqa: E731
                return Stage("$project", step, run, keeps_rest=False, needs_order=False), evaluator  # type: ignore[arg-type]
            case Slice(skip, count):
                end = None if count is None else min(skip + count, 1 << 62)
                name = "$skip" if end is None else "$limit"
                return Stage(name, end or 0, lambda rows: islice(rows, skip, end)), evaluator
            case Join():
                needed = free_columns((plan.steps[plan.steps.index(step) + 1 :], step.conditions))
                return joins.join(self.context, evaluator, step, needed)
            case Unnest():
                return joins.unnest(evaluator, step)
            case Windows():
                return windows.windows(self.context, evaluator, step)
        assert_never(step)

    def _order(self, evaluator: Evaluator, step: Order) -> Stage:
        run = partial(sorted_by, self.context, evaluator.order(step.keys), step.keep)
        sort: Document = {}
        for it in step.keys:
            path = it.nulls_first != it.descends and dotted(it.value, evaluator.sources[0])
            sort.setdefault(path or "", -1 if it.descends else 1)

        def split(records: Records) -> Split:
            fields = _Fields(records, {})
            is_plain = (
                "" not in sort and len(sort) <= MAX_SORT_FIELDS and all(map(fields.is_flat, sort))
            )
            return Split(sort=sort) if is_plain else Split(rest=[stage])

        reads = _paths(free_columns(step), evaluator.sources[0])
        stage = Stage("$order", step, run, reads, needs_order=False, is_top=step.keep is not None)
        stage.recipe = _recipe(evaluator, step) if stage.is_top else None
        return replace(stage, split=split)

    def _group(self, plan: Plan, evaluator: Evaluator, step: Group) -> tuple[Stage, Evaluator]:
        names = list(map(str, range(len(step.keys))))
        keys = list(zip(names, map(evaluator.compile, step.keys), strict=True))
        outputs = Outputs({str(n): evaluator.summary(it) for n, it in enumerate(step.aggregates)})
        identify = (
            keys[0][1] if len(keys) == 1 else lambda row: {name: read(row) for name, read in keys}
        )
        grouper = Grouper(self.context, "GROUP BY", identify if keys else lambda _: None, outputs)
        computed: dict[Expression, Column] = {
            it: Column(step.source, ("_id", name) if len(keys) > 1 else ("_id",))
            for name, it in zip(names, step.keys, strict=True)
        }
        computed |= {it: Column(step.source, (str(n),)) for n, it in enumerate(step.aggregates)}
        spec = _for_kernel(step, plan.source) if evaluator.sources == (plan.source,) else None
        stage = Stage(
            "$group" if spec else "GROUP BY",
            spec,
            grouper.run,
            keeps_rest=False,
            needs_order=False,
            grouper=grouper,
            recipe=_recipe(evaluator, step),
            from_count=counter(spec) if spec else None,
        )
        return stage, Evaluator(self, evaluator.cells, (step.source,), computed)


def _where(evaluator: Evaluator, conditions: tuple[Expression, ...]) -> Stage:
    stage = _tested(evaluator, conditions)
    if len(evaluator.sources) > 1 or evaluator.computed:
        return stage
    narrowers = [narrower(evaluator, it) for it in conditions]
    residuals = [_tested(evaluator, (it,)) for it in conditions]

    def split(records: Records) -> Split:
        fields = _Fields(records, records.collection.codec.casts)
        found = [narrow(fields) for narrow in narrowers]
        whole = all_of(found) if found[1:] else found[0]
        if whole.is_exact:
            return Split(whole.filter)
        pairs = zip(found, residuals, strict=True)
        return Split(whole.filter, None, [stage for it, stage in pairs if not it.is_exact])

    return replace(stage, split=split)


def _tested(evaluator: Evaluator, conditions: tuple[Expression, ...]) -> Stage:
    test, reads = evaluator.test(conditions), _paths(free_columns(conditions), evaluator.sources[0])
    step = Where(conditions)
    return Stage(
        "$where",
        step,
        lambda rows: filter(test, checked(rows)),
        reads,
        recipe=_recipe(evaluator, step),
    )


def _recipe(evaluator: Evaluator, step: Step) -> Callable[[Context], Stage] | None:
    """Another group can run a step that reads nothing but the rows of one table, and parameters."""
    source, *others = evaluator.sources
    if (
        others
        or evaluator.computed
        or sources_in(step) - {source}
        or Subquery in map(type, nodes_in(step))
    ):
        return None
    return partial(_remade, source, step, evaluator.run.parameters)


def _remade(source: int, step: Step, parameters: dict[str | int, Any], context: Context) -> Stage:
    execution = Execution(context)
    execution.parameters = parameters
    return execution.stages(Plan(source, Table(""), (step,)), {})[0]


def _one_group(step: Group) -> Stage:
    """A grouping with no keys gives a row even when it takes none."""
    empty = {str(n): 0 for n, it in enumerate(step.aggregates) if it.name == "count"}
    return Stage("$default", None, lambda rows: islice(chain(rows, [empty]), 1))


def _for_kernel(step: Group, source: int) -> Document | None:
    """Return a grouping as a `$group`, if it reads only plain columns. A kernel may then run it."""
    keys = [dotted(it, source) for it in step.keys]
    spec: Document = {
        "_id": {str(n): f"${it}" for n, it in enumerate(keys)}
        if keys[1:]
        else f"${keys[0]}"
        if keys
        else None
    }
    for n, it in enumerate(step.aggregates):
        path = dotted(it.argument, source)
        if it.is_distinct or not (
            (it.name, it.argument) == ("count", ONE) or (path and it.name in _IN_KERNEL)
        ):
            return None
        spec[str(n)] = {_IN_KERNEL[it.name]: f"${path}"} if path else {"$sum": 1}
    return spec if all(keys) else None


def _paths(columns: Iterable[Column], source: int) -> frozenset[str] | None:
    """Return the paths that hold some columns of a source, or None for its whole documents."""
    own = [it for it in columns if it.source == source]
    paths = [dotted(it, source) or dotted(Column(source, it.path[:1]), source) for it in own]
    return frozenset(filter(None, paths)) if all(paths) else None
