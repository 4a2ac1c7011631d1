from copy import deepcopy

import pytest

from schemas.errors import Code, Problem
from schemas.operands import as_cidr
from schemas.values import Cidr, Point
from storage.query.filter.parser import parse_filter
from storage.query.projection.parser import compile_projection

B = {"x": 1, "y": 2}
C = [{"x": 1, "y": 2}, 3, [{"x": 4}], {}]
DOCUMENT = {"_id": 7, "a": 1, "b": B, "c": C}


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ({"b": 1, "a": True}, {"_id": 7, "a": 1, "b": B}),
        ({"a": 1, "_id": 0}, {"a": 1}),
        ({"_id": 1}, {"_id": 7}),
        ({"_id": 0}, {"a": 1, "b": B, "c": C}),
        ({"_id": 1, "c": 0, "b": 0.0}, {"_id": 7, "a": 1}),
        ({"_id.x": 1}, {}),
        ({"b.x": 1}, {"_id": 7, "b": {"x": 1}}),
        ({"b": {"x": 1}}, {"_id": 7, "b": {"x": 1}}),
        ({"a.x": 1, "b.z": 1, "z": 1}, {"_id": 7, "b": {}}),
        ({"c.x": 1}, {"_id": 7, "c": [{"x": 1}, [{"x": 4}], {}]}),
        ({"c.0": 1}, {"_id": 7, "c": [{}, [{}], {}]}),
        ({"a.x": 0, "b": 0, "c.x": 0}, {"_id": 7, "a": 1, "c": [{"y": 2}, 3, [{}], {}]}),
        ({"c": {"$slice": 1}}, {"_id": 7, "a": 1, "b": B, "c": [B]}),
        ({"c": {"$slice": -1}, "a": 1}, {"_id": 7, "a": 1, "c": [{}]}),
        ({"c": {"$slice": [-3, 1]}, "_id": 1}, {"_id": 7, "c": [3]}),
        ({"c": {"$slice": [-9, 1]}, "b": 0}, {"_id": 7, "a": 1, "c": [B]}),
        ({"b.x": {"$slice": 0}, "a": 1}, {"_id": 7, "a": 1, "b": {"x": 1}}),
        ({"c": {"$elemMatch": {"$gt": 1}}}, {"_id": 7, "c": [3]}),
        ({"c": {"$elemMatch": {"x": 9}}, "a": {"$elemMatch": {}}}, {"_id": 7}),
        ({"c": {"$elemMatch": {"x": 1}}, "b": 0}, {"_id": 7, "a": 1, "c": [B]}),
    ],
)
def test_projects(raw, expected):
    document = deepcopy(DOCUMENT)
    assert repr(compile_projection(raw)(document)) == repr(expected)
    assert document == DOCUMENT


def test_an_elem_match_comes_after_the_included_fields():
    project = compile_projection({"a": {"$elemMatch": {"$gt": 1}}, "b": 1})
    assert list(project({"a": [1, 2, 3], "b": 1}).items()) == [("b", 1), ("a", [2])]


def test_positional():
    document = {"a": {"b": [{"x": 1, "y": 2}, {"x": 3, "y": 4}]}, "c": 1}
    filter = parse_filter({"a.b.x": 3})
    assert compile_projection({"a.b.$": 1}, filter)(document) == {"a": {"b": [{"x": 3, "y": 4}]}}
    assert compile_projection({"a.b.y.$": 1}, filter)(document) == {"a": {"b": [{"y": 4}]}}
    assert compile_projection({"c.$": 1}, filter)(document) == {"c": 1}
    with pytest.raises(Problem, match="picks no element"):
        compile_projection({"a.b.$": 1}, parse_filter({"c": 1}))(document)


def test_nothing_to_do():
    assert compile_projection(None) is compile_projection({}) is None


@pytest.mark.parametrize("flag", [0, 1])
def test_part_of_a_network_or_a_point_is_a_plain_object(flag):
    document = {"cidr": as_cidr("10.0.0.0/8"), "at": Point(lat=1.0, lon=2.0)}
    parts = compile_projection({"cidr.bitmask": flag, "at.lat": flag})(document)
    assert type(parts["cidr"]) is type(parts["at"]) is dict
    assert type(compile_projection({"cidr": 1})(document)["cidr"]) is Cidr


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        (["a"], "is an object"),
        ({"a": 1, "b": 0}, 'include "a" and exclude "b"'),
        ({"a": 0, "_id.x": 1}, 'include "_id.x" and exclude "a"'),
        ({"a": 1, "a.b.c": 1}, "collides"),
        ({"a.b": 0, "a": 0}, "collides"),
        ({"a.b": 1, "a": {"b": 1}}, "collides"),
        ({"_id": 0, "_id.x": 1}, "collides"),
        ({"a": {}}, "takes 1, 0"),
        ({"a": "$b"}, "takes 1, 0"),
        ({"a": {"$nope": 1}}, "$nope"),
        ({"a": {"$slice": [1, 0]}}, "$slice takes"),
        ({"a": {"$slice": 1}, "a.b": 1}, "collides"),
        ({"a": {"$elemMatch": 1}}, "takes an object"),
        ({"a.b": {"$elemMatch": {}}}, "top-level"),
        ({"a.$": 1, "b.$": 1}, "beside another"),
        ({"a.$": 1, "b": 0}, "cannot both"),
        ({"a.$": 0}, "not a field path"),
        ({"a.$.b": 1}, "not a field path"),
        ({"a..b": 1}, "not a field path"),
    ],
)
def test_refused(raw, message):
    with pytest.raises(Problem) as raised:
        compile_projection(raw)
    assert raised.value.code is Code.BAD_PROJECTION
    assert message in raised.value.detail
