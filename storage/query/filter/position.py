"""The array position that `$` stands for, in a projection or an update.

The position is a by-product of MongoDB's matching. Each condition that every match must meet
records the position at which it was first met, in the outermost array that its path crosses. The
last position recorded wins. "Last" is in MongoDB's own order of evaluation, which is by operator
and then by path, however the filter is written. A negation records no position. Nor does an `$or`,
unless it is equivalent to an `$in`.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from schemas.ordering import order_key
from schemas.values import Document
from storage.budget import check
from storage.query.filter.matcher import member_test, value_test
from storage.query.filter.nodes import (
    And,
    ArrayLeaf,
    Bits,
    Compare,
    ElemMatch,
    Exists,
    Expr,
    Filter,
    GeoTest,
    HasType,
    In,
    Leaf,
    Matches,
    Mod,
    Near,
    NetworkTest,
    Not,
    Or,
    Size,
)
from storage.query.paths import Parts, descend, reach, split

Locator: TypeAlias = Callable[[Document], int | None]

_ORDER = (
    *(And, Or, (ElemMatch, False), (ElemMatch, True), Size, Not),
    *("$eq", "$lte", "$lt", "$gt", "$gte", Matches, Mod, Exists, In),
    *("$bitsAllSet", "$bitsAllClear", "$bitsAnySet", "$bitsAnyClear", HasType, NetworkTest),
    GeoTest,
    Near,
    Expr,
)


def matched_position(filter: Filter, document: Document) -> int | None:
    """Return the position that `$` means in a document that matches, if the filter gives one."""
    return compile_position(filter)(document)


def compile_position(filter: Filter) -> Locator:
    clauses = filter.children if isinstance(filter, And) else (filter,)
    latest_first = reversed(sorted(clauses, key=_rank))  # noqa: C413 (ties must be reversed too)
    locators = [_locator(leaves) for leaves in map(_alternatives, latest_first) if leaves]

    def locate(document: Document) -> int | None:
        positions = (locator(document) for locator in locators)
        return next((position for position in positions if position is not None), None)

    return locate


def _alternatives(clause: Filter) -> list[Leaf]:
    """Return a clause's leaves, all on one path, or none if the clause records no position."""
    if not isinstance(clause, Or):
        return [] if isinstance(clause, And | Not | Expr) else [clause]
    leaves: list[Leaf] = [c for c in clause.children if isinstance(c, Compare | In | Matches)]
    if len(leaves) < len(clause.children) or len({leaf.path for leaf in leaves}) > 1:
        return []
    first, *rest = map(_operator, leaves)
    # The second form is how an `$in` with patterns is parsed.
    is_in = {first, *rest} <= {"$eq", Matches} or (first is In and set(rest) == {Matches})
    return leaves if is_in else []


def _rank(clause: Filter) -> tuple[Any, ...]:
    check()
    if isinstance(clause, Or) and (leaves := _alternatives(clause)):
        return _ORDER.index(In), leaves[0].path, []
    path = clause.path if isinstance(clause, Leaf) else ""
    return _ORDER.index(_operator(clause)), path, sorted(map(_rank, _children(clause)))


def _children(clause: Filter) -> tuple[Filter, ...]:
    match clause:
        case And(children) | Or(children) | ElemMatch(_, And(children), True):
            return children
        case Not(child) | ElemMatch(_, child):
            return (child,)
    return ()


def _operator(clause: Filter) -> object:
    if isinstance(clause, ElemMatch):
        return ElemMatch, clause.on_values
    if isinstance(clause, In) and len(set(map(order_key, clause.values))) == 1:
        return "$eq"
    return clause.op if isinstance(clause, Compare | Bits) else type(clause)


def _locator(leaves: list[Leaf]) -> Locator:
    first, tests = leaves[0], list(map(value_test, leaves))
    parts, opened = split(first.path), not isinstance(first, ArrayLeaf)
    member = member_test(first) if isinstance(first, ElemMatch) else None

    def locate(document: Document) -> int | None:
        for position, value in _reach(document, parts, opened):
            check()
            if any(test(value) for test in tests):
                if position is None and member:
                    return next(index for index, element in enumerate(value) if member(element))
                return position
        return None

    return locate


def _reach(document: Document, parts: Parts, opened: bool) -> Iterator[tuple[int | None, Any]]:
    """Yield the values of `paths.reach` in array order, each with its position in the array."""
    value, rest = descend(document, parts)
    if rest:
        yield from _reach_into(value, rest, opened)
        return
    if opened and type(value) is list:
        yield from enumerate(value)
    yield None, value


def _reach_into(array: list[Any], parts: Parts, opened: bool) -> Iterator[tuple[int | None, Any]]:
    check()
    if parts == ("",):
        yield from _reach({"": array}, parts, opened)
        return
    for position, element in enumerate(array):
        if isinstance(element, dict):
            yield from ((position, value) for value in reach(element, parts, opened))
        if str(position) != parts[0]:
            continue
        if len(parts) == 1:
            yield None, element
        elif isinstance(element, dict):
            yield from _reach(element, parts[1:], opened)
        elif type(element) is list:
            yield from _reach_into(element, parts[1:], opened)
