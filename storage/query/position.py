"""The array position that `$` stands for, in a projection or an update.

It is a by-product of MongoDB's matching. Each condition that every match must meet notes where, in
the outermost array that it crosses, it was first met, and the last such note stands. "Last" is in
MongoDB's own order of evaluation: by operator, then by path, whatever order the filter is in.
A negation notes nothing, and nor does an `$or`, unless it amounts to an `$in`.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

from schemas.values import Document
from storage.budget import check
from storage.query.filter import And, ElemMatch, Filter, Leaf, Not, Or
from storage.query.matcher import member_test, value_test
from storage.query.paths import Parts, descend, reach, split

Locator: TypeAlias = Callable[[Document], int | None]


def matched_position(filter: Filter, document: Document) -> int | None:
    """Return the position that `$` means in a document that matches, if the filter gives one."""
    return compile_position(filter)(document)


def compile_position(filter: Filter) -> Locator:
    clauses = filter.children if isinstance(filter, And) else (filter,)
    locators = [_locator(c) for c in reversed(clauses) if not isinstance(c, And | Or | Not)]

    def locate(document: Document) -> int | None:
        positions = (locator(document) for locator in locators)
        return next((position for position in positions if position is not None), None)

    return locate


def _locator(leaf: Leaf) -> Locator:
    parts, test = split(leaf.path), value_test(leaf)
    member = member_test(leaf) if isinstance(leaf, ElemMatch) else None

    def locate(document: Document) -> int | None:
        for position, value in _reach(document, parts, opened=member is None):
            if test(value):
                if position is None and member:
                    return next(index for index, element in enumerate(value) if member(element))
                return position
        return None

    return locate


def _reach(document: Document, parts: Parts, opened: bool) -> Iterator[tuple[int | None, Any]]:
    """Yield what `paths.reach` does, in the array's order, each with the position it is under."""
    value, rest = descend(document, parts)
    if rest:
        yield from _reach_into(value, rest, opened)
        return
    if opened and type(value) is list:
        yield from enumerate(value)
    yield None, value


def _reach_into(array: list[Any], parts: Parts, opened: bool) -> Iterator[tuple[int | None, Any]]:
    check()
    for position, element in enumerate(array):
        if isinstance(element, dict):
            yield from ((position, value) for value in reach(element, parts, opened))
        if str(position) != parts[0]:
            continue
        if len(parts) == 1:
            yield position, element
        elif isinstance(element, dict):
            yield from _reach(element, parts[1:], opened)
        elif type(element) is list:
            yield from _reach_into(element, parts[1:], opened)
