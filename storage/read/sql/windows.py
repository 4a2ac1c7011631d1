"""SQL's window functions, over the partitions and the accumulators of `$setWindowFields`."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from typing import Any

from schemas.ordering import order_key
from storage.budget import paced
from storage.query.arithmetic import NUMBERS, to_long
from storage.query.expressions import maths
from storage.query.sql.evaluation import Evaluator
from storage.query.sql.plan import NULL, Aggregate, Column, Expression, Window, Windows
from storage.query.sql.scalars import failed
from storage.query.sql.values import sort_key
from storage.read.pipeline.frames import Span, accumulated
from storage.read.pipeline.stage import Context, Stage
from storage.read.pipeline.window_functions import Function, Partition
from storage.read.pipeline.windows import over_partitions


def windows(context: Context, evaluator: Evaluator, step: Windows) -> tuple[Stage, Evaluator]:
    first, is_bare = step.windows[0], len(evaluator.sources) == 1
    partition, order = evaluator.array(first.partition), evaluator.order(first.order)
    position = evaluator.compile(first.order[0].value if first.order else NULL)
    functions = [_function(evaluator, it) for it in step.windows]

    def run(rows: Iterator[Any]) -> Iterator[Any]:
        keyed = ((order_key(partition(row)), order(row), row) for row in rows)
        for row, *results in over_partitions(context, "A window", keyed, position, functions):
            yield (row, results) if is_bare else (*row, results)

    computed: dict[Expression, Column] = {
        it: Column(step.source, (n,)) for n, it in enumerate(step.windows)
    }
    return Stage("$window", step, run, needs_order=False), evaluator.beside(step.source, computed)


def _function(evaluator: Evaluator, window: Window) -> Function:
    function = window.function
    if type(function) is Aggregate:
        summary = evaluator.summary(function)
        return summary.value, lambda it, values: accumulated(
            summary.start, values, _spans(window, it)
        )
    arguments = evaluator.array(function.arguments)  # type: ignore[union-attr]
    return arguments, lambda it, inputs: _positional(window, it, inputs)


def _positional(window: Window, partition: Partition, inputs: list[list[Any]]) -> Iterable[Any]:
    name, size = window.function.name, len(inputs)
    numbered = enumerate(paced(inputs))
    match name:
        case "row_number":
            return range(1, size + 1)
        case "ntile":
            return (_tile(at, size, _positive(name, given[0])) for at, given in numbered)
        case "lag" | "lead":
            return (
                _shifted(inputs, at, -1 if name == "lag" else 1, *given[1:])
                for at, given in numbered
            )
        case "first_value" | "last_value" | "nth_value":
            places = (
                (
                    high - 1 if name == "last_value" else low + _positive(name, [*given, 1][1]) - 1,
                    low,
                    high,
                )
                for (low, high), given in zip(_spans(window, partition), inputs, strict=True)
            )
            return (inputs[at][0] if low <= at < high else None for at, low, high in places)
    peers, edges = _peers(partition)
    return {
        "rank": (edges[it] + 1 for it in peers),
        "dense_rank": (it + 1 for it in peers),
        "percent_rank": (edges[it] / max(size - 1, 1) for it in peers),
        "cume_dist": (edges[it + 1] / size for it in peers),
    }[name]


def _positive(name: str, value: Any) -> int:
    if (count := to_long(value)) is None or count < 1:
        raise failed(f"{name} takes a positive whole number.")
    return count


def _tile(at: int, size: int, tiles: int) -> int:
    """The first tiles take one row more than the others."""
    least, larger = divmod(size, tiles)
    in_larger = larger * (least + 1)
    return 1 + (at // (least + 1) if at < in_larger else larger + (at - in_larger) // least)


def _shifted(
    inputs: list[list[Any]], at: int, sign: int, distance: Any = 1, default: Any = None
) -> Any:
    if (steps := to_long(distance)) is None:
        return None
    return inputs[other][0] if 0 <= (other := at + sign * steps) < len(inputs) else default


def _peers(partition: Partition) -> tuple[list[int], list[int]]:
    """*Peers* are rows that sort alike. Return each row's group of them, and where each group starts."""
    sizes = [len(list(group)) for _, group in groupby(paced(partition.keys))]
    return [n for n, size in enumerate(paced(sizes)) for _ in range(size)], [0, *accumulate(sizes)]


def _spans(window: Window, partition: Partition) -> Iterator[Span]:
    frame, size = window.frame, len(partition.keys)
    peers, edges = (
        (list(range(size)), list(range(size + 1))) if frame.unit == "rows" else _peers(partition)
    )
    has_distance = frame.unit == "range" and (frame.start or frame.end)
    if has_distance:
        key = window.order[0]
        keys = [sort_key(it, key.descends, key.nulls_first) for it in paced(partition.positions)]

    def edge(at: int, offset: Any, is_end: bool) -> int:
        if offset is None:
            return size * is_end
        if not has_distance:
            return edges[min(max(peers[at] + offset + is_end, 0), len(edges) - 1)]
        if type(value := partition.positions[at]) not in NUMBERS:
            if value is not None:
                raise failed("A RANGE with a distance needs numbers to order by.")
            return edges[peers[at] + is_end]
        limit = maths.add(value, -offset if key.descends else offset)
        return (bisect_right if is_end else bisect_left)(
            keys, sort_key(limit, key.descends, key.nulls_first)
        )

    for at in paced(range(size)):
        low = edge(at, frame.start, False)
        yield low, max(low, edge(at, frame.end, True))
