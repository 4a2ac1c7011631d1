import pytest
from bson import Regex

from storage.query.filter.parser import parse_filter
from storage.query.filter.position import matched_position

DOCUMENT = {"a": [1, 2, 3, "x"], "b": [{"c": [7]}, {"c": [7, 8]}], "d": 1}


@pytest.mark.parametrize(
    ("raw", "position"),
    [
        ({"a": {"$gt": 1}, "d": 1}, 1),
        ({"a": {"$in": [9, Regex("x")]}}, 3),
        ({"a": {"$elemMatch": {"$gt": 1, "$lt": 9}}}, 1),
        ({"a.2": 3}, None),
        ({"b.c": 8}, 1),
        ({"b.c": {"$size": 2}}, 1),
        ({"b.0.c": 7}, 0),
        ({"b.c": {"$elemMatch": {"$eq": 7}}}, 0),
        ({"$or": [{"a": 3}, {"a": 2}]}, 1),
        # Of several conditions, the last by operator and then by path decides.
        ({"a": {"$gt": 2, "$lt": 9}}, 2),
        ({"b.c": 8, "a": 3}, 1),
        ({"a": {"$all": [3, 1]}}, 0),
        ({"a": {"$all": [{"$elemMatch": {"$gt": 2}}, {"$elemMatch": {"$lt": 2}}]}}, 2),
        ({}, None),
        ({"$or": [{"a": 3}, {"a": {"$in": [1, 2]}}]}, None),
        ({"a": {"$size": 4}}, None),
        ({"a": {"$ne": 9}}, None),
        ({"$or": [{"a": 3}, {"d": 2}]}, None),
    ],
)
def test_position(raw, position):
    assert matched_position(parse_filter(raw), DOCUMENT) == position
