"""The document that an upsert starts from: the fields that its filter fixes."""

from collections.abc import Iterator
from typing import Any

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check
from storage.query.filter import And, Compare, Filter, In
from storage.query.paths import split
from storage.query.update.change import Run


def seed(filter: Filter, run: Run, only_id: bool) -> None:
    """Put a filter's equalities into the run's empty document, in the order of their paths."""
    fixed: set[tuple[str, ...]] = set()
    for path, value in sorted(_equalities(filter), key=lambda equality: equality[0]):
        check()
        parts = split(path)
        if only_id and parts[0] != "_id":
            continue
        if only_id and len(parts) > 1:
            raise _unclear(path, "a replacement needs the whole _id")
        if any(parts[: depth + 1] in fixed for depth in range(len(parts))):
            raise _unclear(path, "the filter fixes it more than once")
        fixed.add(parts)
        holder: Document = run.document
        for part in parts[:-1]:
            holder = holder.setdefault(part, {})
        holder[parts[-1]] = run.copy(value)


def _equalities(filter: Filter) -> Iterator[tuple[str, Any]]:
    if isinstance(filter, And):
        for child in filter.children:
            yield from _equalities(child)
    elif isinstance(filter, Compare) and filter.op == "$eq":
        yield filter.path, filter.value
    elif isinstance(filter, In) and len(set(map(order_key, filter.values))) == 1:
        yield filter.path, filter.values[0]


def _unclear(path: str, reason: str) -> Problem:
    detail = f"The upsert cannot take {show(path)} from its filter: {reason}."
    return Problem(Code.UPDATE_FAILED, detail, path=path)
