"""The examples of the operators of filters, projections and updates."""

from itertools import product

from tests.compat.matrix.cases import COLLECTION, Case, inserting, variations
from tests.compat.matrix.values import VALUES

_EVERY = (inserting([{"_id": n, "a": it} for n, it in enumerate(VALUES)] + [{"_id": 99}]),)
_POINT = {"type": "Point", "coordinates": [1, 1]}
_LINE = {"type": "LineString", "coordinates": [[0, 0.5], [3, 0.5]]}
_RING = [[0, 0], [2, 0], [2, 2], [0, 2], [0, 0]]
_POLYGON = {"type": "Polygon", "coordinates": [_RING]}
_SHAPES = [
    _POINT,
    _LINE,
    {"type": "Polygon", "coordinates": [[[1.5, 1.5], [5, 1.5], [5, 5], [1.5, 1.5]]]},
]
_PLACES = (
    inserting([{"_id": n, "a": it, "b": [n + 0.25, 1]} for n, it in enumerate(_SHAPES)]),
    {
        "createIndexes": COLLECTION,
        "indexes": [{"key": {"a": "2dsphere"}, "name": "a"}, {"key": {"b": "2d"}, "name": "b"}],
    },
)
_WORDS = (
    inserting(
        [{"_id": n, "a": it} for n, it in enumerate(["a café", "Cafes run", "running é b 12"])]
    ),
    {"createIndexes": COLLECTION, "indexes": [{"key": {"a": "text"}, "name": "a"}]},
)
_ONE = (
    inserting(
        [{"_id": 1, "n": 5, "s": "x", "a": [3, 1, 2], "d": [{"k": 1}, {"k": 2}], "o": {"p": 1}}]
    ),
)
_SHOWN = ({"find": COLLECTION},)

OF_A_FIELD = {
    "$eq $ne $gt $gte $lt $lte $exists $size": [1],
    "$in $nin $all": [[1, "a"]],
    "$type": ["int", ["string", 1]],
    "$mod": [[2, 1]],
    "$regex": ["^a"],
    "$not": [{"$gt": 1}],
    "$elemMatch": [{"$gt": 1}, {"a": 1}],
    "$bitsAllSet $bitsAnySet $bitsAllClear $bitsAnyClear": [3, [0, 1]],
}
OF_A_FILTER = {
    "$and $or $nor": [[{"a": 1}, {"_id": 1}]],
    "$expr": [{"$eq": ["$a", 1]}],
    "$comment": ["why"],
    "$alwaysTrue $alwaysFalse": [1],
}
SCHEMA_KEYWORDS = {
    "bsonType": ["int", ["string", "null"]],
    "type": ["number", ["object", "array"]],
    "enum": [[1, "a"]],
    "minimum maximum multipleOf minLength maxLength minItems maxItems minProperties maxProperties": [
        2
    ],
    "pattern title description": ["^a"],
    "uniqueItems additionalItems additionalProperties exclusiveMinimum": [True],
    "required": [["a"]],
    "items": [{"type": "number"}, [{"type": "number"}]],
    "not": [{"type": "string"}],
    "allOf anyOf oneOf": [[{"type": "number"}, {"minimum": 1}]],
    "properties patternProperties": [{"a": {"maximum": 0}}],
    "dependencies": [{"a": ["b"]}, {"a": {"minProperties": 2}}],
}
PLACES = {
    "$geoWithin": [
        {"a": {"$geoWithin": {"$geometry": _POLYGON}}},
        {"a": {"$geoWithin": {"$centerSphere": [[1, 1], 0.05]}}},
        {"b": {"$geoWithin": {"$box": [[0, 0], [2, 2]]}}},
        {"b": {"$geoWithin": {"$center": [[1, 1], 1]}}},
        {"b": {"$geoWithin": {"$polygon": _RING[:3]}}},
    ],
    "$geoIntersects": [
        {"a": {"$geoIntersects": {"$geometry": it}}} for it in (_POINT, _LINE, _POLYGON)
    ],
    "$near": [
        {"a": {"$near": {"$geometry": _POINT, "$minDistance": 1, "$maxDistance": 70_000}}},
        {"b": {"$near": [2, 2], "$maxDistance": 1.5}},
    ],
    "$nearSphere": [{"b": {"$nearSphere": [2, 2], "$maxDistance": 0.03}}],
}
PROJECTIONS = {
    "$slice": [{"a": {"$slice": 2}}, {"a": {"$slice": [1, 1]}}],
    "$elemMatch": [{"d": {"$elemMatch": {"k": 2}}}],
}
UPDATES = {
    "$set $setOnInsert $unset $inc $mul $min $max": [{"n": 2}, {"o.new": 2}],
    "$inc $mul $pop $push $addToSet $pull": [{"s": 1}, {"s.x": 1}],
    "$rename": [{"n": "m"}],
    "$currentDate": [{"n": True}, {"n": {"$type": "timestamp"}}],
    "$push": [{"a": 1}, {"a": {"$each": [4], "$position": 1, "$slice": 3, "$sort": -1}}],
    "$addToSet": [{"a": 1}, {"a": {"$each": [1, 4]}}],
    "$pop $pull": [{"a": 1}],
    "$pull": [{"d": {"k": {"$gt": 1}}}],
    "$pullAll": [{"a": [1, 2]}],
    "$bit": [{"n": {"and": 3}}, {"n": {"or": 8, "xor": 1}}],
}
_GEO_NEAR = {
    "near": _POINT,
    "distanceField": "d",
    "key": "a",
    "spherical": True,
    "maxDistance": 99_999,
}
_GEO_NEAR |= {
    "minDistance": 0,
    "query": {"_id": {"$lt": 2}},
    "includeLocs": "l",
    "distanceMultiplier": 2,
}


def _each(table, depth=3):
    for names, examples in table.items():
        for name, example in product(names.split(), examples):
            yield from ((name, operand) for operand in variations(example, depth))


def _finding(filter, **options):
    return {"find": COLLECTION, "filter": filter, "projection": {"_id": 1}, **options}


def cases():
    for name, operand in _each(OF_A_FIELD):
        yield Case(name, _finding({"a": {name: operand}}), _EVERY)
    for operand in variations("i"):
        yield Case("$regex", _finding({"a": {"$regex": "^A", "$options": operand}}), _EVERY)
    for name, operand in _each(OF_A_FILTER):
        yield Case(name, _finding({name: operand}), _EVERY)
    for rate in variations(1):
        is_chance = "0.5" in repr(rate) and "-" not in repr(rate)
        yield Case("$sampleRate", _finding({"$sampleRate": 1 if is_chance else rate}), _EVERY)
    for name, operand in _each(SCHEMA_KEYWORDS, 2):
        yield Case(
            "$jsonSchema", _finding({"$jsonSchema": {"properties": {"a": {name: operand}}}}), _EVERY
        )
    for schema in variations({"required": ["a"]}):
        yield Case("$jsonSchema", _finding({"$jsonSchema": schema}), _EVERY)
    for name, examples in PLACES.items():
        for [(path, condition)] in map(dict.items, examples):
            for each in variations(condition, 5 if "Polygon" not in repr(condition) else 4):
                yield Case(name, _finding({path: each}), _PLACES, is_ordered="near" in name)
    for spec in variations(_GEO_NEAR):
        stages = [{"$geoNear": spec}, {"$project": {"l": 1, "d": {"$round": ["$d", 3]}}}]
        yield Case("$geoNear", {"aggregate": COLLECTION, "pipeline": stages, "cursor": {}}, _PLACES)
    text = {
        "$search": "cafe",
        "$language": "en",
        "$caseSensitive": False,
        "$diacriticSensitive": False,
    }
    for operand in variations(text):
        scored = {"projection": {"s": {"$meta": "textScore"}}}
        yield Case("$text", _finding({"$text": operand}, **scored), _WORDS, is_ordered=False)
    for name, projection in _each(PROJECTIONS):
        yield Case(f"projection {name}", _finding({}, projection=projection), _ONE)
    for name, operand in _each(UPDATES):
        command = {"update": COLLECTION, "updates": [{"q": {}, "u": {name: operand}}]}
        yield Case(f"update {name}", command, _ONE, _SHOWN)
