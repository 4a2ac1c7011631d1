"""Corners that the comparison turned up, with the right answers written out."""

import pytest

from tests.compat.answers import REFUSED
from tests.compat.generators.cases import Case

ARRAY = [{"_id": 1, "a": [1, 2]}]
UNCHANGED = REFUSED | {"documents": ARRAY}

CORNERS = {
    "a field whose name is not ASCII": (
        Case([{"_id": 1, "été": 2}], "distinct", {"field": "été", "filter": {"été": 2}}),
        {"values": [2]},
    ),
    "a count by such a field": (
        Case([{"_id": 1, "größe": 2}], "count", {"filter": {"größe": {"$exists": True}}}),
        {"count": 1},
    ),
    "a double negation gives $ no position": (
        Case(
            ARRAY, "update", {"filter": {"a": {"$not": {"$ne": 2}}}, "update": {"$set": {"a.$": 0}}}
        ),
        UNCHANGED,
    ),
    "nor does a path that ends in a position": (
        Case(ARRAY, "update", {"filter": {"a.1": 2}, "update": {"$set": {"a.$": 0}}}),
        UNCHANGED,
    ),
    "a trailing dot is ignored after an array": (
        Case([*ARRAY, {"_id": 2, "a": 2}], "find", {"filter": {"a.": 2}}),
        {"documents": ARRAY},
    ),
    "and after an array inside one": (
        Case([{"_id": 1, "a": [[2]]}], "count", {"filter": {"a.0.": 2}}),
        {"count": 1},
    ),
    "a sort sees what the projection drops": (
        Case(
            [{"_id": 1, "c": [{}, {"0": 2}]}, {"_id": 2}],
            "find",
            {"sort": {"c.1.0": -1}, "projection": {"c.0": 0}},
        ),
        {"documents": [{"_id": 1, "c": [{}, {}]}, {"_id": 2}]},
    ),
    "an upsert takes nothing from a filter that cannot match": (
        Case(
            ARRAY,
            "update",
            {
                "filter": {"b": 1, "a": {"$elemMatch": {"$in": []}}},
                "update": {"$set": {"_id": 2}},
                "upsert": True,
            },
        ),
        {"matched": 0, "modified": 0, "upserted_id": 2, "documents": [*ARRAY, {"_id": 2}]},
    ),
    "an upsert sees one equality in an $or that spells it three ways": (
        Case(
            ARRAY,
            "update",
            {
                "filter": {"$or": [{"_id": 2}, {"_id": {"$eq": 2}}, {"_id": {"$in": [2]}}]},
                "update": {},
                "upsert": True,
            },
        ),
        {"matched": 0, "modified": 0, "upserted_id": 2, "documents": [*ARRAY, {"_id": 2}]},
    ),
    "an upsert refuses an empty path": (
        Case(ARRAY, "update", {"filter": {"": 1}, "update": {"$set": {}}, "upsert": True}),
        UNCHANGED,
    ),
    "an upsert takes nothing from a double negation": (
        Case(
            ARRAY,
            "update",
            {
                "filter": {"_id": 2, "b": {"$not": {"$ne": 3}}},
                "update": {"$set": {}},
                "upsert": True,
            },
        ),
        {"matched": 0, "modified": 0, "upserted_id": 2, "documents": [*ARRAY, {"_id": 2}]},
    ),
    "a join takes a number with a leading zero for a name": (
        Case(
            [{"_id": 1, "a": [{"01": 1}]}],
            "aggregate",
            {
                "pipeline": [
                    {
                        "$lookup": {
                            "from": "cases",
                            "localField": "a.01",
                            "foreignField": "_id",
                            "as": "a",
                        }
                    },
                    {"$project": {"a._id": 1}},
                ]
            },
        ),
        {"documents": [{"_id": 1, "a": [{"_id": 1}]}]},
    ),
    "a bucket's boundaries are expressions": (
        Case(
            ARRAY,
            "aggregate",
            {"pipeline": [{"$bucket": {"groupBy": "$_id", "boundaries": [0, {"$add": [1, 1]}]}}]},
        ),
        {"documents": [{"_id": 0, "count": 1}]},
    ),
    "a sort decides which of two equal numbers names a group": (
        Case(
            [{"_id": 1, "b": 1.0}, {"_id": 2, "b": 1}],
            "aggregate",
            {"pipeline": [{"$sort": {"_id": -1}}, {"$sortByCount": "$b"}]},
        ),
        {"documents": [{"_id": 1, "count": 2}]},
    ),
}


@pytest.mark.parametrize("corner", CORNERS)
def test_lodestore(lodestore, corner):
    assert lodestore.difference(*CORNERS[corner]) is None


@pytest.mark.compat
@pytest.mark.parametrize("corner", CORNERS)
def test_mongodb(mongodb, corner):
    case, expected = CORNERS[corner]
    assert mongodb.answer(case) == expected
