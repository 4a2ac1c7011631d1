"""Collations in queries, sorts, groups, writes and indexes. `make compat` runs these on MongoDB too."""

import itertools

import pytest
from pymongo.errors import DuplicateKeyError, OperationFailure

FOLDED = {"locale": "en", "strength": 2}
WORDS = [
    "a",
    "A",
    "á",
    "ä",
    "ab",
    "a b",
    "a-b",
    "B",
    "b",
    "ch",
    "h",
    "z",
    "ø",
    "ß",
    "ss",
    "2",
    "10",
    "",
    "中",
]
COLLATIONS = [
    *({"locale": "en", "strength": n} for n in range(1, 6)),
    *(
        {"locale": it}
        for it in ("sv", "da", "cs", "fr_CA", "zh", "de@collation=phonebook", "en_US_POSIX")
    ),
    {"locale": "en", "numericOrdering": True},
    {"locale": "en", "caseFirst": "upper"},
    {"locale": "en", "strength": 1, "caseLevel": True},
    {"locale": "en", "alternate": "shifted"},
    {"locale": "en", "alternate": "shifted", "maxVariable": "space"},
]


def ids(cursor):
    return sorted(document["_id"] for document in cursor)


@pytest.mark.parametrize(
    ("collation", "ordered"),
    [
        ({"locale": "en"}, "10 2 a A ä b B z"),
        ({"locale": "sv"}, "a A b B z ä"),
        ({"locale": "cs"}, "a h ch z"),
        ({"locale": "de@collation=phonebook"}, "ad ä af"),
        ({"locale": "fr_CA"}, "cote côte coté côté"),
        ({"locale": "en", "numericOrdering": True}, "2 10 a2 a10"),
        ({"locale": "en", "caseFirst": "upper"}, "A a B b"),
        ({"locale": "en", "alternate": "shifted"}, "aa a-b ac"),
    ],
)
def test_a_language_has_its_own_order(c, collation, ordered):
    c.insert_many({"s": word} for word in sorted(ordered.split(), reverse=True))
    assert [it["s"] for it in c.find(collation=collation).sort("s")] == ordered.split()


@pytest.mark.parametrize(
    ("of_index", "of_query"),
    [*zip(COLLATIONS, COLLATIONS, strict=True), (FOLDED, None), (None, FOLDED)],
)
def test_an_index_changes_no_answer(c, of_index, of_query):
    c.insert_many(
        {"_id": n, "s": it} for n, it in enumerate([*WORDS, ["A", "z"], {"k": "A"}, 5, None])
    )
    filters = [
        {"s": {op: word}}
        for op, word in itertools.product(("$eq", "$gt", "$ne"), ("A", "ss", {"k": "a"}))
    ]
    filters += [
        {"s": {"$in": ["a", "10", 5]}},
        {"s": {"$regex": "^a"}},
        {"s": {"$elemMatch": {"$lt": "b"}}},
    ]

    def answers(**options):
        found = [ids(c.find(filter, collation=of_query, **options)) for filter in filters]
        return found, list(c.find({}, collation=of_query, **options).sort([("s", 1), ("_id", 1)]))

    plain = answers()
    c.create_index("s", name="s", collation=of_index)
    assert answers() == answers(hint="s") == plain


def test_groups_joins_expressions_and_writes_follow_it(c):
    c.insert_many({"_id": n, "s": word, "l": ["X"]} for n, word in enumerate("aAb"))
    join = {"from": c.name, "localField": "s", "foreignField": "s", "as": "same"}
    stages = [
        {"$lookup": join},
        {"$match": {"$expr": {"$eq": ["$s", "A"]}}},
        {"$group": {"_id": "$s", "n": {"$sum": {"$size": "$same"}}}},
    ]
    assert [it["n"] for it in c.aggregate(stages, collation=FOLDED)] == [4]
    assert (
        len(c.distinct("s", collation=FOLDED))
        == c.count_documents({"s": "A"}, collation=FOLDED)
        == 2
    )
    changed = c.update_many({"s": "a"}, {"$addToSet": {"l": "x"}}, collation=FOLDED)
    assert (changed.matched_count, changed.modified_count) == (2, 0)
    assert c.delete_many({"s": "A"}, collation=FOLDED).deleted_count == 2


def test_a_unique_index_refuses_what_it_finds_equal(c):
    c.create_index("mail", unique=True, collation=FOLDED)
    c.insert_one({"mail": "Ann@example.org"})
    with pytest.raises(DuplicateKeyError):
        c.insert_one({"mail": "ann@EXAMPLE.org"})


def test_a_collection_gives_its_collation_to_queries_indexes_and_ids(db, c):
    folded = db.create_collection(f"{c.name}.folded", collation=FOLDED)
    folded.insert_one({"_id": "a", "s": "x"})
    folded.create_index("s")
    with pytest.raises(DuplicateKeyError):
        folded.insert_one({"_id": "A"})
    assert folded.find_one({"_id": "A"}) == folded.find_one({"s": "X"}) == {"_id": "a", "s": "x"}
    assert folded.find_one({"s": "X"}, collation={"locale": "simple"}) is None
    assert [it["collation"]["strength"] for it in folded.list_indexes()] == [2, 2]
    with pytest.raises(OperationFailure):
        folded.find_one(collation={"locale": "nowhere"})
