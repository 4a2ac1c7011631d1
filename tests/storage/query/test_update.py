"""Updates, as tables. Apart from $div and typed fields, each result is MongoDB 8's."""

import copy

import pytest
from bson import Decimal128, Int64, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.errors import Code, Problem
from schemas.extjson import dumps_exact
from schemas.geo import GEO
from schemas.operands import as_version, casts_of
from storage.budget import Budget
from storage.query.filter.parser import parse_filter
from storage.query.update import parse_update

NOW = 1_700_000_000_250


def updated(document, update, filter=None, array_filters=None):
    parsed = parse_update(update, array_filters)
    return parsed.apply(copy.deepcopy(document), parse_filter(filter or {}), NOW)[0]


def assert_same(actual, expected):
    """Types and the order of fields count."""
    assert dumps_exact(actual) == dumps_exact(expected)


def refusal(call, *arguments):
    with pytest.raises(Problem) as caught:
        call(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("old", "operator", "operand", "new"),
    [
        (1, "$set", 1.0, 1.0),
        (1, "$setOnInsert", 2, 1),
        (1, "$inc", Int64(1), Int64(2)),
        (2**31 - 1, "$inc", 1, Int64(2**31)),
        (2**31, "$inc", -1, Int64(2**31 - 1)),
        (1, "$inc", 0.0, 1.0),
        (-0.0, "$inc", 0, -0.0),
        (Decimal128("1.0"), "$inc", Decimal128("0.00"), Decimal128("1.0")),
        (Decimal128("1"), "$inc", 0.1, Decimal128("1.100000000000000")),
        (Decimal128("9E+6144"), "$mul", 2, Decimal128("Infinity")),
        (3, "$mul", 2, 6),
        (6, "$div", 2, 3.0),
        (Decimal128("1"), "$div", 4, 0.25),
        (1, "$min", 1.0, 1),
        (1, "$min", None, None),
        (1, "$max", "a", "a"),
        ([1, 9], "$max", [2], [2]),
        (1, "$currentDate", False, DatetimeMS(NOW)),
        (1, "$currentDate", {"$type": "timestamp"}, Timestamp(NOW // 1000, 251)),
        (12, "$bit", {"and": 6, "or": Int64(1)}, Int64(5)),
        ([1], "$push", [2], [1, [2]]),
        ([1, 2], "$push", {"$each": [8, 9], "$position": -1}, [1, 8, 9, 2]),
        ([3, 1], "$push", {"$slice": -2, "$sort": 1, "$each": [2]}, [2, 3]),
        ([1], "$push", {"$each": [2], "$slice": 0}, []),
        ([1, {"b": 1}], "$push", {"$each": [], "$sort": {"b": -1}}, [{"b": 1}, 1]),
        ([1, 1], "$addToSet", {"$each": [1.0, True, 2, 2.0]}, [1, 1, True, 2]),
        ([1, 2], "$pop", 1, [1]),
        ([1, 2], "$pop", -1.0, [2]),
        ([1, [1], 1.0, True], "$pull", 1, [[1], True]),
        ([1, 2, [3]], "$pull", {"$gt": 1}, [1]),
        ([{"b": 1, "c": 2}, 1], "$pull", {"b": 1}, [1]),
        ([1, 2, {"b": 1, "c": 2}], "$pullAll", [2.0, {"b": 1}], [1, {"b": 1, "c": 2}]),
    ],
)
def test_an_operator_on_a_value(old, operator, operand, new):
    assert_same(updated({"a": old}, {operator: {"a": operand}}), {"a": new})


@pytest.mark.parametrize(
    ("old", "update", "new"),
    [
        ({}, {"$set": {}}, {}),
        ({}, {"$inc": {"a.0": Int64(2)}}, {"a": {"0": Int64(2)}}),
        ({}, {"$mul": {"a": 2.5}, "$div": {"b": 2}}, {"a": 0.0, "b": 0.0}),
        ({}, {"$bit": {"a": {"xor": 5}}, "$min": {"b": 1}}, {"a": 5, "b": 1}),
        ({}, {"$push": {"a": 1}, "$addToSet": {"b": {"$each": []}}}, {"a": [1], "b": []}),
        ({}, {"$pop": {"a.b": 1}, "$pull": {"c": 1}, "$unset": {"d.e": 1}}, {}),
        ({"z": 1}, {"$set": {"b": 1}, "$inc": {"a": 1}}, {"z": 1, "a": 1, "b": 1}),
        ({}, {"$set": {"10": 1, "9": 1}}, {"9": 1, "10": 1}),
        ({"a": [1]}, {"$set": {"a.3.b": 1}}, {"a": [1, None, None, {"b": 1}]}),
        ({"a": [1, 2]}, {"$unset": {"a.0": 1, "a.5": 1, "a.b": 1}}, {"a": [None, 2]}),
        ({"a": 1}, {"$unset": {"a.b": 1}, "$setOnInsert": {"a.c": 1}}, {"a": 1}),
        ({"a": 1, "b": 2, "c": 3}, {"$rename": {"c": "a"}}, {"a": 3, "b": 2}),
        ({"a": {"b": 1}}, {"$rename": {"a.b": "c.d"}}, {"a": {}, "c": {"d": 1}}),
        ({"b": 1}, {"$rename": {"a": "b.c"}}, {"b": 1}),
        ({"a": [[1], [2]]}, {"$inc": {"a.$[].$[]": 1}}, {"a": [[2], [3]]}),
        ({"a": [1, 2]}, {"$unset": {"a.$[]": 1}}, {"a": [None, None]}),
        ({"_id": 1}, {"$set": {"_id": 1}}, {"_id": 1}),
        ({"_id": 1, "a": 1}, {"b": 2}, {"_id": 1, "b": 2}),
        ({"_id": 1, "a": 1}, {}, {"_id": 1}),
    ],
)
def test_paths_and_replacements(old, update, new):
    assert_same(updated(old, update), new)


def test_the_matched_position_joins_the_other_paths():
    update = {"$set": {"a.$.c": 1, "a.1.b": 1}}
    new = updated({"a": [{"k": 1}, {"k": 2}]}, update, {"a.k": 2})
    assert_same(new, {"a": [{"k": 1}, {"k": 2, "b": 1, "c": 1}]})


def test_array_filters_see_each_element_as_it_was():
    update = {"$inc": {"a.$[low].n": 10}, "$set": {"a.$[high].top": True}}
    filters = [{"low.n": {"$lt": 5}}, {"$or": [{"high.n": {"$gt": 5}}]}]
    new = updated({"a": [{"n": 1}, {"n": 9}]}, update, None, filters)
    assert_same(new, {"a": [{"n": 11}, {"n": 9, "top": True}]})


@pytest.mark.parametrize(
    "update",
    [
        {"$nope": {"a": 1}},
        {"$set": {"a": 1}, "b": 1},
        {"$set": 1},
        {"$set": {"a..b": 1}},
        {"$set": {".".join("a" * 201): 1}},
        {"$set": {"a": 1}, "$inc": {"a": 1}},
        {"$set": {"a": 1, "a.b": 1}},
        {"$set": {"a.0": 1, "a.$[]": 1}},
        {"$set": {"$[]": 1}},
        {"$set": {"a.$.b.$": 1}},
        {"$set": {"a.$[x]": 1}},
        {"$inc": {"a": True}},
        {"$div": {"a": -0.0}},
        {"$bit": {"a": {"and": 1.0}}},
        {"$bit": {"a": {"not": 1}}},
        {"$currentDate": {"a": 1}},
        {"$rename": {"a": 1}},
        {"$rename": {"a": "a.b"}},
        {"$rename": {"a.$": "b"}},
        {"$pop": {"a": 2}},
        {"$push": {"a": {"$each": 1}}},
        {"$push": {"a": {"$each": [], "$slice": 1.5}}},
        {"$push": {"a": {"$each": [], "$sort": {}}}},
        {"$push": {"a": {"$each": [], "$limit": 1}}},
        {"$addToSet": {"a": {"$each": [], "$slice": 1}}},
        {"$pull": {"a": {"$in": 1}}},
        {"$pullAll": {"a": 1}},
    ],
)
def test_a_bad_update(update):
    assert refusal(parse_update, update).code is Code.BAD_UPDATE


@pytest.mark.parametrize(
    "filters",
    [[{}], [{"x": 1, "y": 1}], [{"x": 1}, {"x": 2}], [{"x": 1}, {"y": 1}], [{"x": {"$in": 1}}]],
)
def test_bad_array_filters(filters):
    assert refusal(parse_update, {"$set": {"a.$[x]": 1}}, filters).code is Code.BAD_UPDATE


@pytest.mark.parametrize(
    ("old", "update", "path", "words"),
    [
        ({"a": [1, "x"]}, {"$inc": {"a.$[]": 1}}, "a.1", 'expected a number, not "x"'),
        ({"a": 2**63 - 1}, {"$inc": {"a": 1}}, "a", "overflows"),
        ({"a": 1.0}, {"$bit": {"a": {"or": 1}}}, "a", "expected an integer, not 1.0"),
        ({"a": None}, {"$push": {"a": 1}}, "a", "expected an array, not null"),
        ({"a": 5}, {"$set": {"a.b.c": 1}}, "a.b.c", '"b" needs an object, not 5'),
        ({"a": [1]}, {"$pop": {"a.b": 1}}, "a.b", "needs an object, not [1]"),
        ({"a": []}, {"$set": {"a.1500001": 1}}, "a.1500001", "1,500,000"),
        ({}, {"$set": {"a.$[]": 1}}, "a", "needs an array"),
        ({"a": [1]}, {"$set": {"a.$": 1}}, "a", "needs a filter"),
        ({"a": [{"b": 1}]}, {"$rename": {"a.0.b": "c"}}, "c", "array"),
        ({"a": 1}, {"$rename": {"a.b": "c"}}, "c", "cannot be reached"),
        ({}, {"$set": {"$a": 1}}, "$a", "may not start with $"),
        ({"_id": 1}, {"$set": {"_id": 1.0}}, "_id", "must stay 1"),
        ({"_id": 1}, {"$rename": {"_id": "a"}}, "_id", "must stay 1"),
        ({"_id": 1}, {"_id": 2}, "_id", "must stay 1"),
    ],
)
def test_an_update_that_cannot_apply(old, update, path, words):
    problem = refusal(updated, old, update)
    assert (problem.code, problem.where) == (Code.UPDATE_FAILED, {"path": path})
    assert words in problem.detail


def test_paths_may_conflict_only_in_some_documents():
    update, filters = {"$set": {"a.$[x]": 0, "a.$[]": 1}}, [{"x": 5}]
    assert updated({"a": [4]}, update, None, filters) == {"a": [1]}
    assert refusal(updated, {"a": [4, 5]}, update, None, filters).where == {"path": "a.1"}


@pytest.mark.parametrize(
    ("filter", "update", "new"),
    [
        ({"b.c": 1, "_id": 7}, {"$inc": {"b.c": 1}}, {"_id": 7, "b": {"c": 2}}),
        ({"a": {"$gt": 1}}, {"$setOnInsert": {"A": 1, "_id": 2}}, {"_id": 2, "A": 1}),
        ({"$and": [{"a": {"$eq": 1}}, {"b": {"$in": [2]}}]}, {"$set": {}}, {"a": 1, "b": 2}),
        ({"$or": [{"a": 1}], "b": {"$in": [1, 2]}}, {"$set": {}}, {"a": 1}),
        ({"$or": [{"a": 1}, {"b": 1}], "c": {"$not": {"$ne": 1}}}, {"$set": {}}, {}),
        ({"a": 1, "b": {"$in": []}}, {"$set": {}}, {}),
        ({"_id": 1, "a": 1}, {"b": 1}, {"_id": 1, "b": 1}),
    ],
)
def test_an_upsert(filter, update, new):
    assert_same(parse_update(update).insert(filter, NOW), new)


@pytest.mark.parametrize(
    ("filter", "update"),
    [
        ({"a": 1, "a.b": 1}, {"$set": {}}),
        ({"_id": 1}, {"$setOnInsert": {"_id": 2}}),
        ({"_id": 1}, {"_id": 2}),
        ({"_id.a": 1}, {"b": 1}),
        ({"a": [1]}, {"$set": {"a.$": 2}}),
    ],
)
def test_an_upsert_that_fails(filter, update):
    assert refusal(parse_update(update).insert, filter, NOW).code is Code.UPDATE_FAILED


@pytest.mark.parametrize(
    "update", [{"a": [[]]}, {"$set": {"a": [[]]}}, {"$push": {"a": []}}, {"$max": {"a": [[]]}}]
)
def test_documents_share_nothing_with_an_update(update):
    parsed = parse_update(update)
    parsed.insert({}, NOW)["a"][0].append(1)
    assert parsed.insert({}, NOW) == {"a": [[]]}


def test_versions_compare_by_value():
    update = parse_update({"$max": {"db_version": "1.9.0"}}, None, casts_of(GEO))
    for old, new in [("1.10.0", "1.10.0"), ("1.2.0", "1.9.0")]:
        document, _ = update.apply({"db_version": as_version(old)}, parse_filter({}), NOW)
        assert document == {"db_version": as_version(new)}


def test_a_short_update_cannot_fill_the_memory():
    problem = refusal(updated, {"a": [0] * 100}, {"$set": {"a.$[]": "x" * 2**20}})
    assert problem.code is Code.TOO_LARGE


def test_an_update_ends_with_its_budget():
    update = parse_update({"$inc": {"a.$[]": 1}})
    with Budget(-1):
        assert refusal(update.apply, {"a": [1]}, parse_filter({}), NOW).code is Code.TIMEOUT
