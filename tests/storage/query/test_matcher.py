from math import inf, nan

import pytest
from bson import Decimal128, Int64, MaxKey, MinKey, Regex
from bson.datetime_ms import DatetimeMS

from schemas.errors import Code, Problem
from schemas.geo import GEO
from schemas.operands import as_cidr, as_cidr_text, casts_of
from schemas.values import MAX_DEPTH
from storage.budget import Budget
from storage.query.filter.matcher import compile_filter, element_test
from storage.query.filter.parser import parse_filter

# A condition on `a`, the values of `a` that match, and those that do not. `...` leaves `a` out.
FIELD_CASES = [
    (1, [1, 1.0, Int64(1), Decimal128("1.00"), [0, 1]], [True, "1", [[1]], None, ...]),
    (True, [True, [True]], [1, False]),
    (None, [None, ..., [None]], [0, False, "", [], [[None]]]),
    ({"$ne": None}, [0, []], [None, ..., [1, None]]),
    ({"$gte": None}, [None, ...], [0, MinKey()]),
    ({"$gt": None}, [], [None, ..., 0]),
    ([], [[], [[]]], [None, ..., [1]]),
    ({"$ne": []}, [None, ..., [1]], [[]]),
    ([1, 2], [[1, 2], [[1, 2], 3]], [[2, 1], [1, 2, 3]]),
    ({"x": 1, "y": 2}, [{"x": 1.0, "y": 2}], [{"y": 2, "x": 1}, {"x": True, "y": 2}]),
    ({"$in": [None, []]}, [[], None, ...], [0, [1]]),
    ({"$in": [1, "a"]}, [1.0, Decimal128("1"), ["a"]], [True, {"a": 1}]),
    ({"$in": [nan, Decimal128("2")]}, [float("nan"), 2], [1]),
    ({"$in": []}, [], [None, ..., []]),
    ({"$nin": [1]}, [2, ..., []], [1, [1, 2]]),
    ({"$gt": 1}, [2, inf, Decimal128("1.1"), [0, 2]], [1, nan, "2", True, DatetimeMS(2)]),
    ({"$lt": 1}, [-inf], [nan, Decimal128("NaN"), None, ...]),
    ({"$gte": nan}, [nan, Decimal128("NaN")], [0, inf]),
    ({"$lt": nan}, [], [nan, -inf]),
    ({"$gt": 2.0**53}, [2**53 + 1], [2**53]),
    ({"$gt": Decimal128("0.1")}, [0.1], [Decimal128("0.10")]),
    ({"$gt": "\uffff"}, ["😀"], ["z", {}]),
    ({"$gt": [1]}, [[2], [1, 0], [[0]]], [2, [1], []]),
    ({"$gt": 1, "$lt": 3}, [2, [0, 4]], [3, [4]]),
    ({"$gt": MinKey()}, [None, ..., nan, [], MaxKey()], [MinKey()]),
    ({"$lt": MaxKey()}, [None, ..., {}, MinKey()], [MaxKey()]),
    ({"$not": {"$gt": 1}}, [1, "2", ...], [2, [0, 2]]),
    ({"$exists": True}, [None, []], [...]),
    ({"$eq": Regex("x", "i")}, [Regex("x", "i")], ["x", Regex("x")]),
    (Regex("x", "i"), ["aXb", ["x"], Regex("x", "i")], ["a", Regex("x"), [["x"]], 1, ...]),
    ({"$options": "i", "$regex": "^x"}, ["Xa"], ["ax"]),
    ({"$not": Regex("x")}, ["a", 1, ...], ["x", ["a", "x"]]),
    ({"$in": [1, Regex("^x")]}, [1, "xa"], [2, "ax"]),
    ({"$nin": [1, Regex("^x")]}, [2, "ax", ...], [1, "xa"]),
    ({"$type": "int"}, [1, ["a", 1]], [Int64(1), 2**31, 1.0, True]),
    ({"$type": [18, "null"]}, [Int64(1), 2**31, None], [1, ...]),
    ({"$type": "number"}, [1, nan, Int64(1), Decimal128("1")], ["1", True]),
    ({"$type": "array"}, [[], [1]], [{}]),
    ({"$all": [1, Regex("x")]}, [["x", 2, 1]], [[1], "x"]),
    ({"$all": [[1]]}, [[1], [[1]]], [1]),
    ({"$all": []}, [], [[], ...]),
    ({"$all": [{"$elemMatch": {"$gt": 1}}, {"$elemMatch": {"$lt": 1}}]}, [[0, 2]], [[2]]),
    ({"$size": 1.0}, [[0], [[1, 2]]], [[], [[1], [2]], "a", {"b": 1}]),
    ({"$elemMatch": {"$gt": 1, "$lt": 3}}, [[0, 2]], [2, [0, 4], [[2]]]),
    ({"$elemMatch": {"$ne": 1}}, [[1, 2], [[1]]], [[1], [], 2]),
    ({"$elemMatch": {"$elemMatch": {"$eq": 1}}}, [[[1]]], [[1]]),
    ({"$elemMatch": {"b": 1, "c": 2}}, [[{"b": [1], "c": 2}]], [[{"b": 1}, {"c": 2}]]),
    ({"$elemMatch": {"$or": [{"b": 1}, {"0": 1}]}}, [[{"b": 1}], [[1]]], [[1]]),
    ({"$elemMatch": {}}, [[{}], [[]]], [[1], [], {}]),
    ({"$mod": [3, 1]}, [4, 4.9, Decimal128("4.9"), Int64(4)], [-2, 5, nan, inf, 2.0**64, True]),
    ({"$mod": [-3.9, -2]}, [-2, -5], [1]),
    ({"$bitsAllSet": 5}, [7, 5.0, -1, b"\x05"], [4, 5.5, "5", b"", 2.0**63]),
    ({"$bitsAnySet": [1, 200]}, [2, -4, bytes(25) + b"\x01"], [1, b"\xfd"]),
    ({"$bitsAllClear": b"\x00\x01"}, [255, b"\xff"], [256, None]),
    ({"$bitsAnyClear": [0, 1]}, [1, b""], [3, -1]),
    ({"$bitsAllSet": []}, [0], ["a"]),
]
PATH_CASES = [
    ({"a.b": {"$size": 1}}, [{"b": [1]}, [{"b": [1]}]], [[{"b": 1}], [{"b": [[1], 2]}]]),
    ({"a.b": 1}, [{"b": 1}, {"b": [1]}, [{"b": 2}, {"b": [1]}]], [1, [[{"b": 1}]]]),
    ({"a.b": None}, [..., 1, {}, [{"b": 1}, {}]], [[], [1], [None], [{"b": 1}]]),
    ({"a.b": {"$exists": True}}, [{"b": None}, [1, {"b": []}]], [1, [], [{}]]),
    ({"a.0": 1}, [[1], {"0": 1}, [2, {"0": 1}]], [[2, 1], [[1]], 1]),
    ({"a.0": None}, [[None], [{"b": 1}]], [[], [1]]),
    ({"a.00": 1}, [{"00": 1}], [[1]]),
    ({"a.0.0": 1}, [[[1]], [{"0": 1}]], [[1]]),
    ({"a.1.b": 1}, [[0, {"b": 1}], [0, [{"b": 1}]]], [[{"b": 1}, 0]]),
    ({"a.b": 1, "a.c": 2}, [[{"b": 1}, {"c": 2}]], [[{"b": 1}]]),
    ({"b": {"$ne": None}}, [], ["x"]),
    ({"$or": [{"a": 1}, {"a": 2}]}, [1, 2], [3, ...]),
    ({"$nor": [{"a": 1}, {"a": 2}]}, [3, ...], [1, [2, 3]]),
    ({}, [1, ...], []),
]


@pytest.mark.parametrize(
    ("raw", "hits", "misses"),
    [({"a": condition}, *rest) for condition, *rest in FIELD_CASES] + PATH_CASES,
)
def test_matches(raw, hits, misses):
    matches = compile_filter(parse_filter(raw))
    found = [value for value in hits + misses if matches({} if value is ... else {"a": value})]
    assert repr(found) == repr(hits)


@pytest.mark.parametrize(
    ("condition", "hits", "misses"),
    [
        (1, [1.0], [[1], True]),
        ([1], [[1]], [1, [[1]]]),
        (Regex("x"), ["ax", ["x"]], ["a"]),
        ({"$gt": 1}, [2, [0, 2]], [1, {"a": 2}]),
        ({"a": None}, [{}, {"a": None, "b": 1}], [None, [], {"a": 1}]),
    ],
)
def test_element_test(condition, hits, misses):
    assert repr(list(filter(element_test(condition), hits + misses))) == repr(hits)


NETWORKS = ["9.0.0.0/8", "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3/32", "10.2.0.0/16", "::/0"]


@pytest.mark.parametrize(("path", "cast"), [("cidr", as_cidr), ("_id", as_cidr_text)])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"$contains": "10.1.0.0/16"}, ["10.0.0.0/8", "10.1.0.0/16"]),
        ({"$contains": "::ffff:10.2.0.1"}, ["10.0.0.0/8", "10.2.0.0/16"]),
        ({"$within": "10.1.0.0/16"}, ["10.1.0.0/16", "10.1.2.3/32"]),
        ({"$within": "::/0"}, ["::/0"]),
        ({"$overlaps": "10.1.2.0/24"}, ["10.0.0.0/8", "10.1.0.0/16", "10.1.2.3/32"]),
        ({"$lt": "10.0.0.0/9"}, ["9.0.0.0/8", "10.0.0.0/8"]),
        ({"$in": ["10.1.2.3", "nonsense"]}, ["10.1.2.3/32"]),
    ],
)
def test_networks(path, cast, condition, expected):
    matches = compile_filter(parse_filter({path: condition}, casts_of(GEO)))
    assert [text for text in NETWORKS if matches({path: cast(text)})] == expected


def test_the_deepest_filter_runs():
    condition = {"$gt": 0}
    for _ in range(MAX_DEPTH):
        condition = {"$lt": 9, "$not": condition}
    assert compile_filter(parse_filter({"a": condition}))({"a": 1})


def test_a_path_with_countless_readings_ends_at_the_deadline():
    value = 1
    for _ in range(60):
        value = [{"0": value}]
    matches = compile_filter(parse_filter({"a" + ".0" * 100: 2}))
    with Budget(0.01), pytest.raises(Problem) as raised:
        matches({"a": value})
    assert raised.value.code is Code.TIMEOUT
