import pytest
from bson import Decimal128, Regex

from schemas.errors import Code, Problem
from schemas.geo import GEO
from schemas.networks import read_network
from schemas.operands import casts_of, returned_version
from schemas.values import Cidr, CidrText
from storage.query.filter.nodes import (
    And,
    Compare,
    ElemMatch,
    Exists,
    In,
    NetworkTest,
    Not,
    Or,
    paths_of,
)
from storage.query.filter.parser import parse_filter

CASTS = casts_of(GEO)
A, B = Compare("a", "$eq", 1), Compare("b", "$eq", 2)


@pytest.mark.parametrize(
    ("raw", "tree"),
    [
        ({}, And(())),
        ({"a": 1}, A),
        ({"a": 1, "b": 2}, And((A, B))),
        ({"$and": [{"$and": [{"a": 1}, {}]}, {"b": 2}]}, And((A, B))),
        ({"$and": [{"a": 1}]}, A),
        ({"$or": [{"$or": [{"a": 1}, {"b": 2}]}, {"a": 1}]}, Or((A, B, A))),
        ({"$nor": [{"a": 1}, {"b": 2}]}, Not(Or((A, B)))),
        ({"a": {"$ne": 1}}, Not(A)),
        ({"a": {"$not": {"$ne": 1}}}, Not(Not(A))),
        ({"a": {"$nin": [1, 2]}}, Not(In("a", (1, 2)))),
        ({"a": {"$exists": ""}}, Exists("a")),
        ({"a": {"$exists": None}}, Not(Exists("a"))),
        ({"a": {"$exists": Decimal128("0.0")}}, Not(Exists("a"))),
        ({"a": {"b": 1, "$gt": 1}}, Compare("a", "$eq", {"b": 1, "$gt": 1})),
        ({"a": {"$ref": "c", "$id": 1}}, Compare("a", "$eq", {"$ref": "c", "$id": 1})),
        ({"_id": {"$within": "::/0"}}, NetworkTest("_id", "$within", read_network("::/0"))),
        ({"db_version": "1.2.3"}, Compare("db_version", "$eq", returned_version(1, 2, 3))),
        ({"$id": 1}, Compare("$id", "$eq", 1)),
        ({"a": 1, "$comment": {"any": "value"}}, A),
        ({"a": {"$all": [1]}}, A),
        ({"c": {"$elemMatch": {"a": 1}}}, ElemMatch("c", A, on_values=False)),
        ({"c": {"$elemMatch": {"$exists": 1}}}, ElemMatch("c", Exists(""), on_values=True)),
    ],
)
def test_tree(raw, tree):
    assert parse_filter(raw, CASTS) == tree


def test_paths_of():
    raw = {"a.b": {"$ne": 1}, "$or": [{"c": {"$elemMatch": {"d": 1}}}, {"e": Regex("x")}]}
    assert paths_of(parse_filter(raw)) == {"a.b", "c", "e"}
    assert paths_of(parse_filter({})) == frozenset()


def test_network_operands_are_cast():
    assert type(parse_filter({"cidr": "10.0.0.0/8"}, CASTS).value) is Cidr
    (value,) = parse_filter({"_id": {"$in": ["::ffff:10.0.0.1"]}}, CASTS).values
    assert (type(value), value) == (CidrText, "10.0.0.1/32")


@pytest.mark.parametrize(
    ("raw", "message"),
    [
        ([], "is an object"),
        ({"$and": [{"$ne": False}]}, "$ne needs a field"),
        ({"$and": []}, "one or more"),
        ({"$or": {"a": 1}}, "one or more"),
        ({"$nor": [1]}, "is an object"),
        ({"$nope": 1}, "$nope"),
        ({"a\0": 1}, "NUL"),
        ({"a" + ".a" * 200: 1}, "at most 200 parts"),
        ({"a": {"$nope": 1}}, "$nope"),
        ({"a": {"$gt": 1, "b": 1}}, '"b" is not an operator'),
        ({"a": {"$or": [{"b": 1}]}}, "$or"),
        ({"a": {"$nin": 1}}, "$nin takes an array"),
        ({"a": {"$in": [{"$gt": 1}]}}, "is an operator"),
        ({"a": {"$not": 1}}, "$not takes operators"),
        ({"a": {"$not": {"b": 1}}}, "not an operator"),
        ({"$where": "true"}, "JavaScript"),
        ({"a": {"$elemMatch": {"$where": "true"}}}, "JavaScript"),
        ({"a": {"$comment": "x"}}, "not an operator"),
        ({"a": {"$elemMatch": 1}}, "takes an object"),
        ({"a": {"$elemMatch": {"$size": -1}}}, 'on "a", $size'),
        ({"a": {"$all": 1}}, "takes an array"),
        ({"a": {"$all": [{"$gt": 1}]}}, "only values or"),
        ({"a": {"$all": [{"$elemMatch": {}}, 1]}}, "only values or"),
        *(({"a": {"$size": size}}, "$size takes") for size in (1.5, "1", True, 2**31)),
        *(({"a": {"$type": name}}, "$type takes") for name in ("text", 0, 1.5, True, [], [[1]])),
        *(({"a": {"$mod": pair}}, "$mod takes") for pair in (2, [2], [0.5, 0], [2, 1e19])),
        *(({"a": {"$bitsAnySet": mask}}, "$bitsAnySet takes") for mask in (-1, 0.5, "1", [-1])),
        ({"a": {"$regex": 1}}, "$regex takes"),
        ({"a": {"$options": "i"}}, "needs a $regex"),
        ({"a": {"$regex": "x", "$options": 1}}, "$options takes"),
        ({"a": {"$regex": "x", "$options": "g"}}, "an option other than"),
        ({"a": {"$regex": Regex("x", "i"), "$options": "m"}}, "in both"),
        ({"a": {"$in": [{"$regex": "x"}]}}, "is an operator"),
        ({"a": {"$in": [Regex("(")]}}, "closing parenthesis"),
        ({"a": {"$gt": Regex("x")}}, "regular expression"),
        ({"a": {"$ne": Regex("x")}}, "regular expression"),
        ({"radius": {"$within": "10.0.0.0/8"}}, "only on a cidr field"),
        ({"db_version": {"$overlaps": "10.0.0.0/8"}}, "only on a cidr field"),
        ({"cidr": {"$contains": 5}}, "Expected a network"),
        ({"cidr": {"$within": "192.168.1.67/24"}}, "192.168.1.0/24"),
    ],
)
def test_refused(raw, message):
    with pytest.raises(Problem) as raised:
        parse_filter(raw, CASTS)
    assert raised.value.code is Code.BAD_FILTER
    assert message in raised.value.detail
