from itertools import pairwise, product

import pytest
from bson import Regex
from hypothesis import given
from hypothesis import strategies as st

from schemas.geo import GEO
from schemas.operands import as_cidr_text, as_version_text, casts_of
from schemas.ordering import MIN_KEY, invert, order_key
from schemas.values import CidrText, VersionText
from storage.query.filter.bounds import intersect, key_ranges, union
from storage.query.filter.matcher import compile_filter, value_test
from storage.query.filter.nodes import Compare, Exists, In
from storage.query.filter.parser import parse_filter
from storage.read.planning.narrowing import clauses_of, narrow

from .values import COMPARISONS, SCALARS, seeded, values

CASTS = casts_of(GEO)
NETWORKS = [
    *("0.0.0.0/0", "10.0.0.0/7", "10.0.0.0/8", "10.0.0.0/16", "10.255.255.255", "11.0.0.0/8"),
    *("255.255.255.255", "::/0", "::1", "2001:db8::/32", "2001:db8::1", "ffff::/16"),
]


def inside(ranges, key):
    return any(low <= key < high for low, high in ranges)


def assert_tidy(ranges):
    assert all(low < high for low, high in ranges)
    assert all(left[1] <= right[0] for left, right in pairwise(ranges))


def assert_exact(leaf, candidates):
    ranges, test = key_ranges(leaf, CASTS), value_test(leaf)
    assert_tidy(ranges)
    for value in candidates:
        for suffix in (b"", b"\0", invert(MIN_KEY)):
            assert inside(ranges, order_key(value) + suffix) == test(value), (leaf, value)


@pytest.mark.parametrize("op", COMPARISONS)
def test_comparisons_of_scalars_agree_with_the_matcher(op):
    for operand in SCALARS:
        assert_exact(Compare("a", op, operand), [*SCALARS, [], {}])


@seeded
@given(st.lists(values, min_size=1, max_size=4))
def test_any_values_agree_with_the_matcher(operands):
    assert_exact(In("a", tuple(operands[1:])), operands + SCALARS)
    for op, operand in product(COMPARISONS, operands):
        assert_exact(Compare("a", op, operand), operands)


@pytest.mark.parametrize("path", ["cidr", "_id"])
@pytest.mark.parametrize("op", ["$contains", "$within", "$overlaps", *COMPARISONS])
def test_networks_agree_with_the_matcher(path, op):
    stored = [CASTS[path](text) for text in NETWORKS]
    for text in NETWORKS:
        assert_exact(parse_filter({path: {op: text}}, CASTS), [*stored, None])


@pytest.mark.parametrize(
    ("raw", "count"),
    [
        ({"_id": {"$in": [1, 2, 1.0]}}, 2),
        ({"_id": {"$contains": "2001:db8::1"}}, 129),
        ({"_id": {"$within": "10.0.0.0/8"}}, 1),
        ({"_id": {"$gt": 1, "$lt": 5}, "b": 1}, 1),
        ({"_id": {"$gt": 1, "$lt": "a"}}, 0),
        ({"$or": [{"_id": {"$lt": 1}}, {"_id": {"$gte": 1}}]}, 1),
        ({"$or": [{"_id": 1}, {"b": 1}]}, None),
        ({"_id": {"$ne": 1}}, 2),
        ({"_id": {"$regex": "^a", "$options": "i"}}, None),
        ({"_id.a": 1}, None),
        ({}, None),
    ],
)
def test_number_of_ranges(raw, count):
    ranges = narrow(clauses_of(parse_filter(raw, CASTS)), "_id", CASTS)[0]
    assert (None if ranges is None else len(ranges)) == count


@pytest.mark.parametrize("source", ["^a", "^ab?", "^a.c", "^é", "^\uffff", "^1\\.", "^10"])
@pytest.mark.parametrize(
    ("cast", "typed"),
    [(as_cidr_text, CidrText("10.0.0.0/8")), (as_version_text, VersionText("1.2.3"))],
)
def test_a_prefix_bounds_a_pattern(source, cast, typed):
    leaf = parse_filter({"a": Regex(source)})
    ranges = key_ranges(leaf, {"a": cast})
    assert_tidy(ranges)
    for value in filter(value_test(leaf), [*SCALARS, Regex(source), typed]):
        assert inside(ranges, order_key(value))
    assert not inside(ranges, order_key("b"))
    assert ranges[0][1] != ranges[0][0] + b"\xff"


def test_keys_cannot_tell_missing_from_null():
    assert key_ranges(Exists("a"), {}) is None


filters = st.recursive(
    st.builds(
        lambda path, op, operand: {path: {op: operand}},
        st.sampled_from("aaab"),
        st.sampled_from([*COMPARISONS, "$ne"]),
        st.integers(0, 4),
    ),
    lambda inner: st.dictionaries(
        st.sampled_from(["$and", "$or"]), st.lists(inner, min_size=1, max_size=3), min_size=1
    ),
    max_leaves=6,
)


@seeded
@given(filters)
def test_path_ranges_lose_no_match(raw):
    filter = parse_filter(raw)
    ranges, matches = narrow(clauses_of(filter), "a", {})[0], compile_filter(filter)
    for a, b in product(range(-1, 6), repeat=2):
        if ranges is not None and matches({"a": a, "b": b}):
            assert inside(ranges, order_key(a))


KEYS = [bytes([byte]) for byte in range(10)]
range_lists = (
    st.sets(st.sampled_from(KEYS))
    .map(sorted)
    .map(lambda ends: list(zip(ends[::2], ends[1::2], strict=False)))
)


@seeded
@given(range_lists, range_lists)
def test_intersect_and_union(left, right):
    both, either = intersect(left, right), union(left, right)
    assert_tidy(both)
    assert_tidy(either)
    for key in KEYS:
        assert inside(both, key) == (inside(left, key) and inside(right, key))
        assert inside(either, key) == (inside(left, key) or inside(right, key))
