from math import inf, nan

import pytest
from bson import Decimal128, MaxKey, MinKey

from schemas.errors import Code, Problem
from storage.query.sort import parse_sort


# A sort, and values of `a` in strictly rising order under it.
@pytest.mark.parametrize(
    ("raw", "ordered"),
    [
        ({"a": 1}, [MinKey(), [], None, nan, -inf, 0, "", {}, [[]], False, MaxKey()]),
        ({"a": -1}, ["ab", "a", 1, None, []]),
        ({"a": 1}, [[9, 1], 2, [3, 4]]),
        ({"a": -1}, [[9, 1], [3, 4], 2]),
        ({"a.b": 1}, [[{"b": []}], [{"b": 5}, 7], [{"b": 9}, {"b": 1}], {"b": 2}]),
        ({"a.1": 1}, [[9], [9, 1], [0, 2], [0, [0]]]),
        ({"a.x": 1, "a.y": -1}, [{"x": "a", "y": 2}, {"x": "a", "y": 1}, {"x": "ab", "y": 3}]),
        # Both parts of a key come from one element: (1, 9), not (1, 0).
        ({"a.x": 1, "a.y": 1}, [{"x": 1, "y": 5}, [{"x": 1, "y": 9}, {"x": 2, "y": 0}]]),
    ],
)
def test_order(raw, ordered):
    keys = [parse_sort(raw).key({"a": value}) for value in ordered]
    assert keys == sorted(set(keys))


def test_missing_sorts_as_null():
    key = parse_sort({"a": 1}).key
    assert sorted([{"a": 3}, {}, {"a": 0}, {}], key=key) == [{}, {}, {"a": 0}, {"a": 3}]
    assert key({}) == key({"a": None})


def test_fields():
    assert parse_sort({"b": -1.0, "a": 1}).fields == (("b", -1), ("a", 1))
    assert parse_sort({"b": -1.9, "a": Decimal128("0.6")}).fields == (("b", -1), ("a", 1))
    assert parse_sort(None).fields == parse_sort({}).fields == ()


@pytest.mark.parametrize(
    "raw",
    [
        *({"a": direction} for direction in (0, 0.5, 2, nan, True, "asc", None, {})),
        *({path: 1} for path in ("", "a.", "a..b", "$a", "a.$b", "a\0")),
        {f"a{number}": 1 for number in range(33)},
        [["a", 1]],
    ],
)
def test_refused(raw):
    with pytest.raises(Problem) as raised:
        parse_sort(raw)
    assert raised.value.code is Code.BAD_SORT


@pytest.mark.parametrize(
    ("raw", "document", "message"),
    [
        ({"a": 1, "b": 1}, {"a": [1], "b": [1]}, "parallel arrays"),
        ({"a.0": 1}, {"a": [{"0": 1}]}, "both as a position"),
    ],
)
def test_a_document_without_keys_fails_the_sort(raw, document, message):
    with pytest.raises(Problem, match=message):
        parse_sort(raw).key(document)
