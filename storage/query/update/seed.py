"""The document that an upsert starts from: the fields that its filter tests for equality.

This module reads the raw filter, and not only the parsed tree. MongoDB takes no field from under a
negation, even a double negation.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Casts, Document
from storage.budget import check
from storage.query.filter.nodes import And, Compare, ElemMatch, Filter, In, Or
from storage.query.filter.parser import parse_filter, starts_with_operator
from storage.query.paths import Parts, split
from storage.query.update.context import Run

_Equalities: TypeAlias = Iterator[tuple[str, Any]]


def seed(raw: Document, casts: Casts, run: Run, only_id: bool) -> None:
    """Put a filter's equalities into the run's empty document, in the order of their paths."""
    if _is_void(parse_filter(raw, casts)):
        return
    fixed: set[Parts] = set()
    for path, value in sorted(_equalities(raw, casts), key=lambda equality: equality[0]):
        check()
        parts = split(path)
        if only_id and parts[0] != "_id":
            continue
        if only_id and len(parts) > 1:
            raise _unclear(path, "a replacement needs the whole _id")
        if not path:
            raise _unclear(path, "it is empty")
        if any(parts[: depth + 1] in fixed for depth in range(len(parts))):
            raise _unclear(path, "the filter fixes it more than once")
        fixed.add(parts)
        holder = run.document
        for part in parts[:-1]:
            holder = holder.setdefault(part, {})
        holder[parts[-1]] = run.copy(value)


def _equalities(raw: Document, casts: Casts) -> _Equalities:
    for name, operand in raw.items():
        check()
        if name == "$and":
            for clause in operand:
                yield from _equalities(clause, casts)
        elif name == "$or":
            live = [clause for clause in operand if not _is_void(parse_filter(clause, casts))]
            if len({_branch_key(clause, casts) for clause in live}) == 1:
                yield from _equalities(live[0], casts)
        elif starts_with_operator(operand):
            for operator in filter(operand.__contains__, ("$eq", "$in", "$all")):
                yield from _fixed_by(parse_filter({name: {operator: operand[operator]}}, casts))
        elif name != "$nor":
            yield from _fixed_by(parse_filter({name: operand}, casts))


def _branch_key(raw: Document, casts: Casts) -> bytes:
    """Return a key that is equal for `$or` branches that state one equality in different ways."""
    filter = parse_filter(raw, casts)
    equates = isinstance(filter, In) or (isinstance(filter, Compare) and filter.op == "$eq")
    return order_key((equates and dict(_fixed_by(filter))) or raw)


def _fixed_by(filter: Filter) -> _Equalities:
    if isinstance(filter, And):
        for child in filter.children:
            yield from _fixed_by(child)
    elif isinstance(filter, Compare):
        yield filter.path, filter.value
    elif isinstance(filter, In) and len(set(map(order_key, filter.values))) == 1:
        yield filter.path, filter.values[0]


def _is_void(filter: Filter) -> bool:
    """Tell whether an empty `$in` leaves nothing to match. MongoDB then drops the whole clause."""
    if isinstance(filter, And):
        return any(map(_is_void, filter.children))
    if isinstance(filter, Or):
        return all(map(_is_void, filter.children))
    if isinstance(filter, ElemMatch):
        return _is_void(filter.child)
    return isinstance(filter, In) and not filter.values


def _unclear(path: str, reason: str) -> Problem:
    detail = f"The upsert cannot take {show(path)} from its filter: {reason}."
    return Problem(Code.UPDATE_FAILED, detail, path=path)
