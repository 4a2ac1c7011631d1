"""The stages that combine many documents into one. Groups come in the order of their `_id`."""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple, Self, TypeAlias

from schemas.extjson import show
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.query.arguments import Unfit, an_object, expected
from storage.query.collation import current, keyer
from storage.query.expressions import Compiler, Evaluate, key_of
from storage.query.expressions.accumulators import Accumulator, size_of
from storage.query.expressions.summaries import ACCUMULATORS, Summary
from storage.query.expressions.values import failure, or_null
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, path_of
from storage.spill import Sorter

#: The estimated memory of an empty accumulator.
ACCUMULATOR_BYTES = 200


class Output(NamedTuple):
    name: str
    operator: str
    operand: Any


class Group:
    __slots__ = ("accumulators", "id", "size")

    def __init__(self, id: Any, accumulators: list[Accumulator]) -> None:
        self.id, self.accumulators = id, accumulators
        self.size = 2 * size_of(id) + ACCUMULATOR_BYTES * (len(accumulators) + 1)

    def add(self, reads: Sequence[Evaluate], source: Any) -> int:
        """Give each accumulator what its function reads. Return how many more bytes are now held."""
        grown = 0
        try:
            for accumulator, read in zip(self.accumulators, reads):  # noqa: B905
                grown += accumulator.add(read(source))
        except Unfit as unfit:
            raise failure("An accumulator", unfit) from None
        self.size += grown
        return grown


#: A document's `_id` and its value for each accumulator.
_Entry: TypeAlias = tuple[Any, list[Any]]


class Outputs:
    """The accumulated fields of a stage."""

    def __init__(self, summaries: dict[str, Summary]) -> None:
        self._summaries = summaries
        #: These read each accumulator's value from a document.
        self.reads = [summary.value for summary in summaries.values()]
        #: These read it from a list that `values` has made.
        self.rereads: list[Evaluate] = list(map(itemgetter, range(len(summaries))))
        self.are_ordered = any(summary.kind.ordered for summary in self._summaries.values())
        self.can_merge = not (self.are_ordered or any(it.kind.grows for it in summaries.values()))

    @classmethod
    def parse(cls, compiler: Compiler, fields: Document) -> Self:
        summaries = {}
        for name, operator, operand in outputs_of(fields):
            with compiler.reading(operator):
                summaries[name] = ACCUMULATORS[operator](compiler, operator, operand)
        return cls(summaries)

    def start(self, id: Any) -> Group:
        return Group(id, [summary.start(id) for summary in self._summaries.values()])

    def values(self, document: Document) -> list[Any]:
        return [read(document) for read in self.reads]

    def finished(self, group: Group) -> Document:
        check()
        results = (accumulator.result() for accumulator in group.accumulators)
        return {"_id": group.id, **dict(zip(self._summaries, results, strict=True))}


def outputs_of(fields: Document) -> list[Output]:
    outputs = []
    for name, raw in fields.items():
        if type(raw) is not dict or not next(iter(raw), "").startswith("$"):
            raise expected(40234, f"an accumulator as {show(name)}", raw)
        if "." in name or name.startswith("$"):
            raise expected(40235 if "." in name else 40236, "names with no dot and no $", name)
        if len(raw) > 1:
            raise expected(40238, f"one accumulator as {show(name)}", raw)
        path_of(name)
        [(operator, operand)] = raw.items()
        if type(operand) is list:
            raise expected(40237, f"one expression in {show(operator)}", operand)
        if operator not in ACCUMULATORS:
            raise Unfit(15952, f"has the accumulator {show(operator)}, which is not supported")
        is_count = raw == {"$count": {}}
        outputs.append(Output(name, "$sum", 1) if is_count else Output(name, operator, operand))
    return outputs


def group(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    outputs = Outputs.parse(
        compiler, {key: raw for key, raw in an_object(15947).read(spec).items() if key != "_id"}
    )
    if "_id" not in spec:
        raise expected(15955, "an object with an _id", spec)
    stage = grouping(context, name, spec, compiler, compiler.compile(spec["_id"]), outputs)
    stage.from_count = counter(spec)
    return stage


def grouping(
    context: Context, name: str, spec: Any, compiler: Compiler, identify: Evaluate, outputs: Outputs
) -> Stage:
    grouper = Grouper(context, name, identify, outputs)
    return Stage(
        name,
        spec,
        grouper.run,
        compiler.paths,
        False,
        outputs.are_ordered,
        compiler.correlated,
        grouper=grouper,
    )


class Grouper(NamedTuple):
    context: Context
    name: str
    identify: Evaluate
    outputs: Outputs

    def run(self, stream: Documents) -> Documents:
        return map(self.outputs.finished, self.groups(stream))

    def groups(self, stream: Documents) -> Iterator[Group]:
        context, name, identify, outputs = self
        memory, groups = Memory(context, name), dict[bytes, Group]()
        keyed, reads = keyer(current()), outputs.reads
        for document in stream:
            id, grown = or_null(identify(document)), 0
            if (found := groups.get(key := keyed(id))) is None:
                found = groups[key] = outputs.start(id)
                grown = found.size
            if (grown := grown + found.add(reads, document)) and not memory.try_take(grown):
                rest = ((or_null(identify(it)), outputs.values(it)) for it in stream)
                yield from _spilled(context, name, outputs, groups, rest)
                return
        yield from map(groups.pop, paced_sort(groups))

    def merged(self, parts: Iterable[Iterator[Group]]) -> Documents:
        """Finish the groups that were made of several parts of the input."""
        keyed = (((key_of(group.id), group) for group in part) for part in parts)
        for _, alike in groupby(heapq.merge(*keyed, key=itemgetter(0)), itemgetter(0)):
            first, *others = (group for _, group in alike)
            for other in others:
                for own, its in zip(first.accumulators, other.accumulators, strict=True):
                    own.merge(its)
            yield self.outputs.finished(first)


def _spilled(
    context: Context, name: str, outputs: Outputs, begun: dict[bytes, Group], rest: Iterator[_Entry]
) -> Iterator[Group]:
    """Finish groups that have outgrown the memory: sort all by `_id`, and then hold one at a time."""
    sorter = Sorter[Group | _Entry](context.room)
    while begun:
        key, held = begun.popitem()
        sorter.add(key, held, held.size)
    for id, values in rest:
        sorter.add(
            key_of(id), (id, values), size_of(id) + sum(map(size_of, values)) + ACCUMULATOR_BYTES
        )
    for _, items in groupby(sorter, itemgetter(0)):
        memory, found = Memory(context, name), None
        for _, item in items:
            if isinstance(item, Group):
                memory.take((found := item).size)
            else:
                found = found or outputs.start(item[0])
                memory.take(found.add(outputs.rereads, item[1]))
        assert found is not None
        yield found


def count(context: Context, name: str, spec: Any) -> Stage:
    if type(spec) is not str:
        raise expected(40156, "a field's name", spec)
    faults = {
        40157: not spec,
        40158: spec[:1] == "$",
        40159: "\0" in spec,
        40160: "." in spec,
        15948: spec == "_id",
    }
    if number := next(filter(faults.get, faults), 0):
        raise expected(number, "a name other than _id, with no dot, $ or NUL", spec)

    def from_count(total: int) -> Document:
        return {spec: total}

    def run(stream: Documents) -> Documents:
        if total := sum(1 for _ in stream):
            yield from_count(total)

    return Stage(name, spec, run, keeps_rest=False, needs_order=False, from_count=from_count)


def counter(spec: Document) -> Callable[[int], Document] | None:
    """If a `$group` only counts its input, return the function from that count to its output."""
    sums = {name: raw for name, raw in spec.items() if name != "_id"}
    if not isinstance(id := spec["_id"], int | None) or any(
        raw != {"$sum": 1} or type(raw["$sum"]) is not int for raw in sums.values()
    ):
        return None
    return lambda total: {"_id": id, **dict.fromkeys(sums, total)}


def sort_by_count(spec: Any) -> list[Document]:
    """Return the `$group` and `$sort` stages that a `$sortByCount` stands for."""
    key = group_key(40147 if type(spec) is dict else 40148 if type(spec) is str else 40149, spec)
    return [{"$group": {"_id": key, "count": {"$sum": 1}}}, {"$sort": {"count": -1}}]


def group_key(number: int, raw: Any) -> Any:
    first = next(iter(raw), "") if type(raw) is dict else raw
    if type(first) is not str or not first.startswith("$"):
        raise expected(number, "a field path or an expression", raw)
    return raw
