"""`EXPLAIN`: a statement's steps in the order in which rows pass them, without running it."""

from collections.abc import Iterator
from itertools import islice, takewhile
from typing import Any

from schemas.extjson import show
from storage.query.sql.plan import (
    NOW,
    ONE,
    Aggregate,
    Call,
    Column,
    Concatenation,
    Constant,
    Group,
    Join,
    Key,
    Order,
    Parameter,
    Plan,
    Select,
    Slice,
    Statement,
    Step,
    Subquery,
    Table,
    Unnest,
    Where,
    Window,
    Windows,
    as_equality,
    free_columns,
    nodes_in,
)
from storage.read.pipeline.access import Access
from storage.read.sql.stages import Execution

_LONGEST_LIST = 12


def explained(execution: Execution, statement: Statement) -> Iterator[str]:
    yield from _Explainer(execution, statement.labels).plan(statement.plan)
    if statement.change:
        yield f"{statement.change.verb} {statement.change.table}"


class _Explainer:
    def __init__(self, execution: Execution, labels: list[str]) -> None:
        self._execution, self._labels = execution, labels

    def plan(self, plan: Plan, needed: tuple[Column, ...] = ()) -> Iterator[str]:
        steps: list[Any] = list(plan.steps)
        if type(plan.origin) is Concatenation:
            for inner in plan.origin.plans:
                yield f"subquery {self._labels[plan.source]}".strip()
                yield from _indented(self.plan(inner))
        elif type(plan.origin) is not Table:
            yield "values"
        elif free_columns(plan) or self._execution.context.snapshot.catalog.is_view(
            plan.origin.name
        ):
            yield f"read {plan.origin.name}, planned when it runs"
        else:
            name = plan.origin.name
            stages = self._execution.stages(plan, {}, needed)
            access = Access(self._execution.context_of(name), name, stages)
            yield f"read {name}: {access.describe()}"
            offered = len(list(takewhile(lambda it: it.split, stages)))
            steps[:offered] = [
                it.spec for it in access.stages[: len(access.stages) - len(stages) + offered]
            ]
        for step in steps:
            yield self._step(step)
            tested = step.conditions if type(step) is Join else step
            if type(step) is Join:
                yield from _indented(
                    self.plan(step.right, tuple(it for it in nodes_in(plan) if type(it) is Column))
                )
            for it in nodes_in(tested, Subquery):
                if type(it) is Subquery:
                    yield from _indented(self.plan(it.plan))

    def _step(self, step: Step) -> str:
        match step:
            case Where(conditions):
                return f"filter {self._list(conditions, ' and ')}"
            case Join(right, conditions, is_outer, probes, is_indexed):
                is_keyed = any(as_equality(it, right.source) for it in conditions)
                how = "hash table" if is_keyed else "nested loop"
                how = how if probes == 0 else "index" if is_indexed else "scan for each row"
                on = f" on {self._list(conditions, ' and ')}" if conditions else ""
                return f"{'left ' * is_outer}join by {how}{on}"
            case Unnest(_, array, conditions):
                return f"unnest {self._list((array, *conditions), ' where ')}"
            case Group(_, keys, aggregates):
                return f"group by {self._list(keys) or 'nothing'}: {self._list(aggregates) or 'distinct'}"
            case Windows(_, windows):
                return f"window {self._list(windows)}"
            case Order(keys):
                return f"sort by {self._list(keys)}"
            case Select(columns):
                return f"select {self._list(columns)}"
            case Slice(skip, count):
                return f"skip {skip}, take {'all' if count is None else count}"

    def _list(self, nodes: tuple[Any, ...], separator: str = ", ") -> str:
        texts = list(map(self._text, islice(nodes, _LONGEST_LIST)))
        return separator.join(texts + ["…"] * (len(nodes) > _LONGEST_LIST))[:1000]

    def _text(self, node: Any) -> str:
        match node:
            case Constant():
                return show(node.value)
            case Parameter(name):
                return "now()" if node == NOW else "?" if type(name) is int else f":{name}"
            case Column(source, path):
                parts = (f".{it}" if type(it) is str else f"[{it}]" for it in path or "*")
                return self._labels[source] + "".join(parts)
            case Call(name, (_, _, *_) as operands) if not name.isidentifier() or name in (
                "and",
                "or",
                "in",
            ):
                return f"({self._list(operands, f' {name} ')})"
            case Call(name, arguments):
                return f"{name}({self._list(arguments)})"
            case Aggregate(name, argument, is_distinct):
                inner = "*" if argument == ONE else self._text(argument)
                return f"{name}({'distinct ' * is_distinct}{inner})"
            case Window(function):
                return f"{self._text(function)} over (…)"
            case Key(value, descends):
                return self._text(value) + " desc" * descends
        return "(subquery)"


def _indented(lines: Iterator[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)
