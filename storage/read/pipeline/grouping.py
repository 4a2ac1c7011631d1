"""The stages that combine many documents into one. Groups come in the order of their `_id`."""

from bisect import bisect
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check, paced_sort
from storage.query.expressions import Compiler, Evaluate
from storage.query.expressions.accumulators import ACCUMULATORS, Accumulator, size_of
from storage.query.expressions.values import failure, or_null
from storage.read.pipeline.stage import Context, Documents, Memory, Stage, bad
from storage.read.pipeline.streams import field_name

#: The estimated memory of an empty accumulator.
ACCUMULATOR_BYTES = 200


class Output(NamedTuple):
    name: str
    operator: str
    operand: Any


def outputs_of(stage: str, fields: Document) -> list[Output]:
    outputs = []
    for name, raw in fields.items():
        if type(raw) is not dict or len(raw) != 1:
            raise bad(f"In {stage}, {show(name)} takes one accumulator, not {show(raw)}")
        [(operator, operand)] = ({"$sum": 1} if raw == {"$count": {}} else raw).items()
        if operator not in ACCUMULATORS or type(operand) is list:
            raise bad(f"The accumulator {show(raw)} is not supported; it takes one expression")
        outputs.append(Output(field_name(stage, name), operator, operand))
    return outputs


def group(context: Context, name: str, spec: Any) -> Stage:
    if type(spec) is not dict or "_id" not in spec:
        raise bad(f"$group takes an object with an _id, not {show(spec)}")
    compiler = Compiler()
    fields = {key: raw for key, raw in spec.items() if key != "_id"}
    return _grouping(context, name, spec, compiler, compiler.compile(spec["_id"]), fields)


def count(context: Context, name: str, spec: Any) -> Stage:
    if (field := field_name(name, spec)) == "_id":
        raise bad("$count cannot name its field _id")

    def run(stream: Documents) -> Documents:
        if total := sum(1 for _ in stream):
            yield {field: total}

    return Stage(name, spec, run, keeps_rest=False, needs_order=False)


def counter(stage: Stage) -> Callable[[int], Document] | None:
    """If a stage only counts its input, return the function from that count to its output."""
    if stage.name == "$count":
        return lambda total: {stage.spec: total}
    match stage.name, stage.spec:
        case "$group", {"_id": None | int() as id, **sums} if all(
            raw == {"$sum": 1} and type(raw["$sum"]) is int for raw in sums.values()
        ):
            return lambda total: {"_id": id, **dict.fromkeys(map(str, sums), total)}
    return None


def sort_by_count(spec: Any) -> list[Document]:
    """Return the `$group` and `$sort` stages that a `$sortByCount` stands for."""
    key = _key("$sortByCount", spec)
    return [{"$group": {"_id": key, "count": {"$sum": 1}}}, {"$sort": {"count": -1}}]


def _key(stage: str, raw: Any) -> Any:
    first = next(iter(raw), "") if type(raw) is dict else raw
    if type(first) is not str or not first.startswith("$"):
        raise bad(f"{stage} groups by a field path or an expression, not {show(raw)}")
    return raw


def bucket(context: Context, name: str, spec: Any) -> Stage:
    compiler = Compiler()
    members = compiler.members(name, spec, ("groupBy", "boundaries"), ("default", "output"))
    bounds, default = _constant(members["boundaries"]), _constant(members.get("default"))
    fields = members.get("output", {"count": {"$sum": 1}})
    keys = list(map(order_key, bounds)) if type(bounds) is list else []
    if len(keys) < 2 or any(low >= high or low[0] != high[0] for low, high in pairwise(keys)):
        raise bad(f"$bucket takes two or more rising boundaries of one type, not {show(bounds)}")
    if "default" in members and keys[0] <= order_key(default) < keys[-1]:
        raise bad("The default of $bucket must lie outside its boundaries")
    if type(fields) is not dict or "_id" in fields:
        raise bad(f"The output of $bucket is an object of accumulators, not {show(fields)}")
    value = compiler.compile(_key(name, members["groupBy"]))

    def lower_bound(document: Document) -> Any:
        found = or_null(value(document))
        if 0 < (number := bisect(keys, order_key(found))) < len(keys):
            return bounds[number - 1]
        if "default" not in members:
            raise failure(name, f"has no default, and {show(found)} is outside its boundaries")
        return default

    return _grouping(context, name, spec, compiler, lower_bound, fields)


def _constant(raw: Any) -> Any:
    compiler = Compiler()
    value = compiler.compile(raw)
    if compiler.paths != frozenset() or compiler.correlated:
        raise bad(f"The boundaries and default of $bucket are constants, unlike {show(raw)}")
    return or_null(value({}))


def _grouping(
    context: Context, name: str, spec: Any, compiler: Compiler, identify: Evaluate, fields: Document
) -> Stage:
    outputs = outputs_of(name, fields)
    kinds = [ACCUMULATORS[output.operator] for output in outputs]
    operands = [compiler.compile(output.operand) for output in outputs]

    def run(stream: Documents) -> Documents:
        memory = Memory(context, name)
        groups: dict[bytes, tuple[Any, list[Accumulator]]] = {}
        for document in stream:
            id = or_null(identify(document))
            found = groups.get(key := order_key(id))
            if found is None:
                memory.take(2 * size_of(id) + ACCUMULATOR_BYTES * (len(kinds) + 1))
                found = groups[key] = id, [kind() for kind in kinds]
            for accumulator, operand in zip(found[1], operands):  # noqa: B905
                if grown := accumulator.add(operand(document)):
                    memory.take(grown)
        for key in paced_sort(groups):
            check()
            id, accumulators = groups.pop(key)
            yield {
                "_id": id,
                **{o.name: a.result() for o, a in zip(outputs, accumulators, strict=True)},
            }

    ordered = any(kind.ordered for kind in kinds)
    return Stage(name, spec, run, compiler.paths, False, ordered, compiler.correlated)
