"""The order keys that a filter allows, as ranges to seek in a table or an index.

`Ranges` are sorted, disjoint, non-empty and half-open. They also hold for a key that has more keys
appended, as in a compound index, because no order key starts with FF, whether inverted or not. A
range describes single values: a missing value counts as null, and an array counts as one value and
not as its elements.
"""

from collections.abc import Iterable
from typing import TypeAlias

from bson import Regex

from schemas.operands import as_cidr, as_cidr_text, as_version_text
from schemas.ordering import (
    MAX_KEY,
    MIN_KEY,
    NAN,
    NETWORK_OBJECT,
    NETWORK_TEXT,
    NULL,
    NUMBER,
    STRING,
    VERSION_TEXT,
    order_key,
)
from schemas.values import Casts
from storage.budget import check
from storage.query.collation import keyer
from storage.query.filter.nodes import Compare, Comparison, In, Leaf, Matches, NetworkTest

Range: TypeAlias = tuple[bytes, bytes]
Ranges: TypeAlias = list[Range]

_PAST = b"\xff"
_NETWORK_TAGS: dict[object, bytes] = {as_cidr: NETWORK_OBJECT, as_cidr_text: NETWORK_TEXT}


def key_ranges(leaf: Leaf, casts: Casts) -> Ranges | None:
    """Return the key ranges of the values that pass a leaf, or None if it has no such ranges.

    The ranges are exact, except for `Matches`, whose ranges also hold values that do not pass.
    """
    if isinstance(leaf, Compare):
        low, high = _compared(leaf.op, keyer(leaf.collation)(leaf.value))
        return [(low, high)] if low < high else []
    if isinstance(leaf, In):
        return points(map(keyer(leaf.collation), leaf.values))
    if isinstance(leaf, NetworkTest):
        # A string that spells a network has the key of its text, which says nothing of addresses.
        tag = _NETWORK_TAGS.get(casts.get(leaf.path))
        return None if tag is None else network_ranges(leaf, tag)
    if isinstance(leaf, Matches) and leaf.pattern.prefix:
        return _prefixed(leaf, casts)
    return None


def union(*lists: Ranges) -> Ranges:
    merged: Ranges = []
    for low, high in sorted(one for ranges in lists for one in ranges):
        if merged and low <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(high, merged[-1][1])
        else:
            merged.append((low, high))
    return merged


def intersect(left: Ranges, right: Ranges) -> Ranges:
    check()
    common: Ranges = []
    i = j = 0
    while i < len(left) and j < len(right):
        low, high = max(left[i][0], right[j][0]), min(left[i][1], right[j][1])
        if low < high:
            common.append((low, high))
        if left[i][1] == high:
            i += 1
        else:
            j += 1
    return common


def intersect_all(lists: list[Ranges]) -> Ranges:
    """Intersect by halves, since a result can grow with each list, as under many `$ne`."""
    if len(lists) == 1:
        return lists[0]
    middle = len(lists) // 2
    return intersect(intersect_all(lists[:middle]), intersect_all(lists[middle:]))


def points(keys: Iterable[bytes]) -> Ranges:
    check()
    return [(key, key + _PAST) for key in sorted(set(keys))]


def _compared(op: Comparison, key: bytes) -> Range:
    past = key + _PAST
    if op == "$eq":
        return key, past
    first, end = _bracket(key)
    return {"$gt": (past, end), "$gte": (key, end), "$lt": (first, key), "$lte": (first, past)}[op]


def _bracket(key: bytes) -> Range:
    """Return a key's *bracket*: the range of values that a comparison with it can match."""
    if key in (MIN_KEY, MAX_KEY):
        return MIN_KEY, MAX_KEY + _PAST
    if key in (NULL, NAN):
        return key, key + _PAST
    tag = key[:1]
    return NAN + _PAST if tag == NUMBER else tag, bytes([key[0] + 1])


def _prefixed(leaf: Matches, casts: Casts) -> Ranges:
    low = order_key(leaf.pattern.prefix)[:-1]
    # The end is not `low + _PAST`, because the planner takes a range of that form for one value.
    strings = [(low, low[:-1] + bytes([low[-1] + 1]))]
    # The keys of networks and versions are not their text, so all of them are candidates.
    if casts.get(leaf.path) in (as_cidr_text, as_version_text):
        strings.append((VERSION_TEXT, STRING + _PAST))
    return strings + points([order_key(Regex(leaf.pattern.source, leaf.pattern.options))])


def network_ranges(leaf: NetworkTest, tag: bytes = NETWORK_OBJECT) -> Ranges:
    network = leaf.network
    within = [(tag + network.key, tag + network.last.key + _PAST)]
    if leaf.op == "$within":
        return within
    around = points(tag + network.widen(n).key for n in range(network.prefix + 1))
    return around if leaf.op == "$contains" else union(around, within)
