"""Turning a filter into the key ranges to which it limits one field of an index."""

from collections.abc import Iterator

from schemas.operands import as_cidr
from schemas.ordering import ARRAY, NULL, invert
from schemas.values import Casts
from storage.engine.environment import after
from storage.engine.records import END
from storage.query.filter.bounds import (
    Ranges,
    intersect,
    intersect_all,
    key_ranges,
    network_ranges,
    union,
)
from storage.query.filter.nodes import (
    And,
    Compare,
    ElemMatch,
    Exists,
    Expr,
    Filter,
    In,
    NetworkTest,
    Not,
    Or,
    leaves_of,
)
from storage.query.filter.wildcards import Wildcard
from storage.query.paths import split

_ARRAYS = [(ARRAY, after(ARRAY))]
_NULL = [(NULL, NULL + END)]


def clauses_of(filter: Filter) -> tuple[Filter, ...]:
    return filter.children if isinstance(filter, And) else (filter,)


def narrow(clauses: tuple[Filter, ...], path: str, casts: Casts) -> tuple[Ranges | None, list[int]]:
    """Return the key ranges that the clauses allow at a path that holds no arrays.

    The ranges are None if no clause limits the path. The second result numbers the clauses that the
    ranges enforce exactly, which need no further test.
    """
    allowed, settled = [], []
    for number, clause in enumerate(clauses):
        ranges, exact = _ranges(clause, path, casts)
        if ranges is not None:
            allowed.append(ranges)
            if exact:
                settled.append(number)
    return intersect_all(allowed) if allowed else None, settled


def narrow_arrays(filter: Filter, path: str, casts: Casts) -> Ranges | None:
    """Return ranges that hold at least one of the keys of every match, for a path with arrays.

    Different elements may meet different conditions, so one condition is chosen, not all.
    """
    match filter:
        case And(children) | Or(children):
            return _chosen(filter, [narrow_arrays(child, path, casts) for child in children])
        case Not():
            return None
        case ElemMatch() if f"{path}.".startswith(f"{filter.path}."):
            if any(map(str.isdigit, split(path))):
                return None
            inner = path[len(filter.path) + 1 :]
            # One element must meet all the conditions, so their ranges can be intersected.
            if filter.on_values:
                return (
                    None if inner else _held(narrow(clauses_of(filter.child), "", casts)[0], path)
                )
            return _held(narrow_arrays(filter.child, inner, {}), path) if inner else None
    return _held(_ranges(filter, path, casts)[0], path)


def narrow_networks(filter: Filter, path: str) -> Ranges | None:
    """Do as `narrow_arrays` does, for the keys of a `cidr` index."""
    match filter:
        case And(children) | Or(children):
            return _chosen(filter, [narrow_networks(child, path) for child in children])
        case NetworkTest() if filter.path == path:
            return network_ranges(filter)
        case ElemMatch() if f"{path}.".startswith(f"{filter.path}."):
            inner = path[len(filter.path) + 1 :]
            if filter.on_values != bool(inner) and not any(map(str.isdigit, split(path))):
                return narrow_networks(filter.child, inner)
    return None


def narrow_wildcard(filter: Filter, wildcard: Wildcard, casts: Casts) -> Ranges | None:
    """Do as `narrow_arrays` does, for the keys of a wildcard index, on whichever path suits."""
    choices = []
    for path in {leaf.path for leaf in leaves_of(filter) if not isinstance(leaf, Expr)}:
        if (values := narrow_arrays(filter, path, casts)) is not None:
            choices.append((_breadth(values), path, wildcard.ranges(path, values)))
    return next((ranges for _, _, ranges in sorted(choices) if ranges is not None), None)


def requires(filter: Filter, path: str, casts: Casts) -> bool:
    """Whether every match has the path."""
    if Exists(path) in clauses_of(filter):
        return True
    ranges = narrow_arrays(filter, path, casts)
    return ranges is not None and not intersect(ranges, _NULL)


def implies(filter: Filter, wider: Filter, casts: Casts) -> bool:
    """Whether every match of `filter` surely matches `wider`."""
    if isinstance(wider, And):
        return all(implies(filter, child, casts) for child in wider.children)
    if isinstance(filter, Or):
        return all(implies(child, wider, casts) for child in filter.children)
    if isinstance(filter, And):
        return any(implies(child, wider, casts) for child in filter.children)
    if isinstance(wider, Or):
        return any(implies(filter, child, casts) for child in wider.children)
    if isinstance(wider, Exists):
        return requires(filter, wider.path, casts)
    if isinstance(wider, _EXACT) and isinstance(filter, _EXACT) and filter.path == wider.path:
        if getattr(filter, "collation", None) != getattr(wider, "collation", None):
            return False
        if isinstance(filter, NetworkTest) and isinstance(wider, NetworkTest):
            casts = {filter.path: as_cidr}
        ours, theirs = key_ranges(filter, casts), key_ranges(wider, casts)
        return ours is not None and intersect(ours, theirs or []) == ours
    # In Python `True == 1`, so the reprs are compared too, to tell such operands apart.
    return filter == wider and repr(filter) == repr(wider)


def is_point(low: bytes, high: bytes) -> bool:
    """Whether a range holds one value. The range of all keys looks alike, but `low` is empty."""
    return bool(low) and high == low + END


def reversed_ranges(ranges: Ranges) -> Ranges:
    """Return the same ranges, for keys that are inverted."""
    return [(_flip(high), _flip(low)) for low, high in reversed(ranges)]


_EXACT = (Compare, In, NetworkTest)


def _ranges(clause: Filter, path: str, casts: Casts) -> tuple[Ranges | None, bool]:
    """Return the keys that may pass a clause, and whether all of them do."""
    if isinstance(clause, Not):
        ranges, exact = _ranges(clause.child, path, casts)
        return (list(_gaps(ranges)), True) if ranges is not None and exact else (None, False)
    if isinstance(clause, (And, Or)):
        children = [_ranges(child, path, casts) for child in clause.children]
        bounded = [ranges for ranges, _ in children if ranges is not None]
        exact = all(exact for _, exact in children)
        if not bounded or (isinstance(clause, Or) and len(bounded) < len(children)):
            return None, False
        return (union(*bounded) if isinstance(clause, Or) else intersect_all(bounded)), exact
    if isinstance(clause, Expr) or clause.path != path:
        return None, False
    ranges = key_ranges(clause, casts)
    return ranges, ranges is not None and isinstance(clause, _EXACT)


def _chosen(filter: And | Or, choices: list[Ranges | None]) -> Ranges | None:
    """Return the narrowest of an And's ranges, or all of an Or's."""
    bounded = [choice for choice in choices if choice is not None]
    if isinstance(filter, And):
        return min(bounded, key=_breadth, default=None)
    return union(*bounded) if len(bounded) == len(choices) else None


def _held(ranges: Ranges | None, path: str) -> Ranges | None:
    """Return the ranges if an index over arrays holds every match in them, and otherwise None.

    Such an index holds an array's elements and not the array itself. On a dotted path, it also
    lacks a null entry for some documents that a filter on null matches.
    """
    if ranges is None or intersect(ranges, _ARRAYS) or ("." in path and intersect(ranges, _NULL)):
        return None
    return ranges


def _breadth(ranges: Ranges) -> tuple[int, int]:
    return sum(not is_point(*one) for one in ranges), len(ranges)


def _gaps(ranges: Ranges) -> Iterator[tuple[bytes, bytes]]:
    edges = [b"", *(edge for one in ranges for edge in one), END]
    return ((low, high) for low, high in zip(edges[::2], edges[1::2], strict=True) if low < high)


def _flip(bound: bytes) -> bytes:
    return after(invert(bound)) if bound else END
