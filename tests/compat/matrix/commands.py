"""The examples of the commands, each with all its options."""

from bson import Int64

from tests.compat.matrix.cases import COLLECTION, Case, inserting, variations

_DOCUMENTS = [
    {"_id": 1, "s": "a", "n": 2, "l": [1, 2]},
    {"_id": 2, "s": "B", "n": 1},
    {"_id": 3, "s": "A"},
]
_SETUP = (inserting(_DOCUMENTS),)
_INDEXED = (*_SETUP, {"createIndexes": COLLECTION, "indexes": [{"key": {"n": 1}, "name": "n"}]})
_CONTENT = ({"find": COLLECTION}, {"find": "a"})
_CATALOG = (
    {"listCollections": 1, "filter": {"name": {"$ne": "system.views"}}},
    {"listIndexes": COLLECTION},
)
_FOLDED = {"collation": {"locale": "en", "strength": 2}}
_QUERY = {"s": "a"}
_COLLATION = {
    "locale": "en",
    "strength": 2,
    "caseLevel": False,
    "caseFirst": "off",
    "numericOrdering": False,
    "alternate": "shifted",
    "maxVariable": "punct",
    "normalization": True,
    "backwards": False,
}


def _index(key, **options):
    return {"createIndexes": COLLECTION, "indexes": [{"key": key, "name": "i", **options}]}


#: Each example has the depth to which it is varied.
READS = [
    (
        {
            "find": COLLECTION,
            "filter": _QUERY,
            "sort": {"_id": -1},
            "projection": {"s": 1},
            "skip": 0,
            "limit": 5,
        },
        2,
    ),
    (
        {"find": COLLECTION, "hint": {"n": 1}, "min": {"n": 0}, "max": {"n": 9}, "returnKey": True},
        1,
    ),
    (
        {
            "find": COLLECTION,
            "hint": {"$natural": -1},
            "batchSize": 2,
            "singleBatch": True,
            "let": {"x": 1},
        },
        2,
    ),
    (
        {
            "find": COLLECTION,
            "allowDiskUse": True,
            "noCursorTimeout": False,
            "allowPartialResults": False,
        },
        1,
    ),
    (
        {
            "find": COLLECTION,
            "tailable": False,
            "awaitData": False,
            "comment": 1,
            "readConcern": {"level": "local"},
        },
        2,
    ),
    ({"find": COLLECTION, "sort": {"s": 1, "_id": 1}, "collation": _COLLATION}, 2),
    ({"count": COLLECTION, "query": _QUERY, "skip": 0, "limit": 5, "hint": "_id_", **_FOLDED}, 1),
    ({"distinct": COLLECTION, "key": "n", "query": _QUERY, "hint": "_id_", **_FOLDED}, 1),
    (
        {
            "aggregate": COLLECTION,
            "pipeline": [{"$match": _QUERY}],
            "cursor": {"batchSize": 5},
            "let": {"x": 1},
        },
        2,
    ),
    (
        {
            "aggregate": COLLECTION,
            "pipeline": [],
            "cursor": {},
            "hint": "_id_",
            "allowDiskUse": True,
            **_FOLDED,
        },
        1,
    ),
    ({"getMore": Int64(5), "collection": COLLECTION, "batchSize": 1}, 1),
    ({"killCursors": COLLECTION, "cursors": [Int64(5)]}, 2),
    ({"listIndexes": COLLECTION, "cursor": {}}, 1),
    (
        {
            "listCollections": 1,
            "filter": {"name": COLLECTION},
            "nameOnly": True,
            "authorizedCollections": True,
        },
        1,
    ),
    ({"listDatabases": 1, "filter": {"name": "matrix"}, "nameOnly": True}, 1),
    ({"explain": {"find": COLLECTION}, "verbosity": "queryPlanner"}, 1),
    ({"collStats": COLLECTION, "scale": 1}, 1),
    ({"dbStats": 1, "scale": 1, "freeStorage": False}, 1),
    ({"validate": COLLECTION, "full": False}, 1),
    ({"ping": 1}, 1),
    ({"startSession": 1}, 1),
    ({"endSessions": []}, 1),
]
_UPDATE = {"q": _QUERY, "u": {"$set": {"l.$[e]": 9}}, "arrayFilters": [{"e": 1}], "hint": "_id_"}
_BULK = {"bulkWrite": 1, "nsInfo": [{"ns": f"matrix.{COLLECTION}"}]}
WRITES = [
    (
        {
            "insert": COLLECTION,
            "documents": [{"_id": 9}],
            "ordered": True,
            "bypassDocumentValidation": True,
        },
        3,
    ),
    (
        {
            "insert": COLLECTION,
            "documents": [{"_id": 1}],
            "writeConcern": {"w": 1, "j": False, "wtimeout": 0},
        },
        2,
    ),
    (
        {
            "update": COLLECTION,
            "updates": [_UPDATE | {"multi": False, "upsert": False, **_FOLDED}],
            "let": {},
        },
        3,
    ),
    (
        {
            "delete": COLLECTION,
            "deletes": [{"q": _QUERY, "limit": 0, "hint": "_id_", **_FOLDED}],
            "let": {},
        },
        3,
    ),
    (
        {
            "findAndModify": COLLECTION,
            "query": _QUERY,
            "update": {"z": 1},
            "new": True,
            "upsert": True,
            "fields": {"z": 1},
        },
        1,
    ),
    (
        {
            "findAndModify": COLLECTION,
            "remove": True,
            "sort": {"_id": -1},
            "hint": "_id_",
            "let": {},
            **_FOLDED,
        },
        1,
    ),
    (
        _BULK
        | {"ops": [{"insert": 0, "document": {"_id": 9}}], "ordered": True, "errorsOnly": False},
        3,
    ),
    (
        _BULK
        | {
            "ops": [
                {
                    "update": 0,
                    "filter": _QUERY,
                    "updateMods": {"z": 1},
                    "upsert": True,
                    "multi": False,
                }
            ]
        },
        3,
    ),
    (_BULK | {"ops": [{"delete": 0, "filter": _QUERY, "multi": True, **_FOLDED}], "cursor": {}}, 3),
]
_RULES = {"validator": {"n": 1}, "validationLevel": "moderate", "validationAction": "warn"}
DEFINITIONS = [
    ({"create": "a", "capped": True, "size": 4096, "max": 5}, 1),
    ({"create": "a", **_RULES, **_FOLDED, "changeStreamPreAndPostImages": {"enabled": True}}, 1),
    ({"create": "a", "viewOn": COLLECTION, "pipeline": [{"$match": {}}]}, 2),
    ({"collMod": COLLECTION, **_RULES}, 1),
    ({"collMod": COLLECTION, "index": {"name": "n", "hidden": True, "expireAfterSeconds": 9}}, 2),
    ({"drop": COLLECTION}, 1),
    ({"renameCollection": f"matrix.{COLLECTION}", "to": "matrix.a", "dropTarget": False}, 1),
    ({"dropIndexes": COLLECTION, "index": "n"}, 1),
    (
        _index(
            {"s": 1},
            unique=False,
            sparse=False,
            hidden=False,
            background=True,
            expireAfterSeconds=9,
            v=2,
        ),
        4,
    ),
    (_index({"s": -1}, partialFilterExpression={"n": 1}, **_FOLDED), 3),
    (_index({"s": "text"}, weights={"s": 2}, default_language="fr", language_override="lang"), 4),
    (_index({"$**": 1}, wildcardProjection={"s": 1}), 4),
    (_index({"s": "hashed"}), 3),
    (_index({"p": "2d"}, min=-9, max=9, bits=20), 3),
]


def cases():
    for examples, setup, probes in (
        (READS, _INDEXED, ()),
        (WRITES, _SETUP, _CONTENT),
        (DEFINITIONS, _INDEXED, _CATALOG),
    ):
        for example, depth in examples:
            name = next(iter(example))
            for command in variations(example, depth):
                if type(command) is dict and next(iter(command), None) == name:
                    yield Case(name, command, setup, probes)
