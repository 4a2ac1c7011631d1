"""Remembering plans by the *shape* of a query, which is the query without its constants.

Where indexes compete, the best one depends on the constants. Such a choice is used again only if it reads
so few keys that no other could be much better, and otherwise the planner counts again. A collection's
plans go when its definition changes.
"""

from collections.abc import Hashable
from typing import NamedTuple

from msgspec.structs import replace

from schemas.indexes import PRIMARY, is_wildcard
from schemas.ordering import invert, order_key
from storage.engine.records import END, Records
from storage.query.filter.nodes import Compare
from storage.read.planning.narrowing import clauses_of, is_point, narrow, reversed_ranges
from storage.read.planning.plans import EVERYTHING, PAGE, IndexScan, KeyStream, Plan, Query

_MAX_SHAPES = 256
_MAX_CLAUSES = 16
_FEW_KEYS = 16


class _Recipe(NamedTuple):
    """An index scan, and how to make its range from the clauses of a filter."""

    scan: IndexScan
    number: int
    #: For each leading field, the place of the clause that gives its value, and whether it descends.
    points: list[tuple[int, bool]]
    #: If the other clauses limit the next field, this is its path and whether it descends.
    last: tuple[str, bool] | None
    has_rivals: bool


def shape_of(query: Query) -> Hashable | None:
    """Return a query's shape, or None unless its filter is just a few comparisons."""
    clauses = clauses_of(query.filter)
    tests = [(each.path, each.op) for each in clauses[:_MAX_CLAUSES] if type(each) is Compare]
    if len(tests) < len(clauses) or query.collation:
        return None
    return *tests, query.sort, query.fields, query.ordered, 0 < (query.wanted or 0) <= PAGE


def recall(records: Records, shape: Hashable, query: Query) -> IndexScan | None:
    recipe: _Recipe | None = records.collection.plans.get(shape)
    if recipe is None or records.kernel.arrays(recipe.number):
        return None
    scan, number, points, last, has_rivals = recipe
    clauses, keys = clauses_of(query.filter), []
    for place, descends in points:
        key = order_key(clauses[place].value)  # type: ignore[union-attr]
        keys.append(invert(key) if descends else key)
    head = b"".join(keys)
    ranges = [(head, head + END)]
    if last:
        ends = narrow(clauses, last[0], records.collection.codec.casts)[0] or []
        ranges = [(head + lo, head + hi) for lo, hi in (reversed_ranges(ends) if last[1] else ends)]
    if has_rivals and records.kernel.count(number, ranges, _FEW_KEYS) == _FEW_KEYS:
        return None
    streams = [KeyStream(b"".join(keys[: scan.skips]), ranges)]
    return IndexScan(
        scan.index, streams, EVERYTHING, scan.bounded, scan.reverse, scan.skips, scan.gives,
        scan.complete, scan.covers_residual, scan.covers_fields,
    )  # fmt: skip


def remember(records: Records, shape: Hashable, query: Query, plan: Plan, has_rivals: bool) -> None:
    """Keep a plan if it would be right for any constants."""
    if not isinstance(plan, IndexScan) or plan.index == PRIMARY or plan.residual is not EVERYTHING:
        return
    index = next(i for i in records.collection.definition.live_indexes if i.name == plan.index)
    is_plain = all(kind in (1, -1) and not is_wildcard(path) for path, kind in index.keys)
    if (
        not is_plain
        or index.collation
        or index.sparse
        or index.partial_filter
        or records.kernel.arrays(index.number)
    ):
        return
    left = {n: each for n, each in enumerate(clauses_of(query.filter)) if type(each) is Compare}
    points, last = [], None
    for path, direction in index.keys:
        places = [place for place, clause in left.items() if clause.path == path]
        if [left.pop(place).op for place in places] != ["$eq"]:
            last = (path, direction == -1) if places else None
            break
        points.append((places[0], direction == -1))
    is_range = last is None or (len(plan.ranges) == 1 and not is_point(*plan.ranges[0]))
    if not left and is_range and plan.bounded == len(points) + bool(last):
        plans = records.collection.plans
        if len(plans) >= _MAX_SHAPES:
            plans.clear()
        plans[shape] = _Recipe(replace(plan, streams=[]), index.number, points, last, has_rivals)
