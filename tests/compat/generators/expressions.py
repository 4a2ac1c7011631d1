"""Random expressions, in `$project`, in `$expr` and in an update's pipeline.

Each is drawn to be of some kind, so that most operands suit their operators.
"""

from bson import Int64, Regex
from bson.datetime_ms import DatetimeMS

from tests.compat.generators import values

LITERALS = {
    "number": [0, 1, 2, 3, 17, -1, -4, Int64(2), Int64(2**40), 2**31 - 1, 1.0, 2.5, -0.125],
    "position": [0, 0, 1, 2, 5, Int64(1), 2.0],
    "step": [1, 2, 3, Int64(7), 2.0],
    "offset": [0, 1, 2, 14, -1, -2, -9],
    "string": ["", "a", "ab", "abc", "A", "a,b,,a", " a b ", "12", "aÉé😀"],
    "word": ["a", "b", ",", "ab", " "],
    "numeral": ["12", "-3", "0", True, False, 2.5, -7, Int64(9)],
    "pattern": ["a", "^a", "b$", "[A-Z]", Regex("^a", "i")],
    "bool": [True, False],
    "date": [
        *map(DatetimeMS, (0, -86_400_000, 951_782_400_000, 1_615_705_199_999, 1_706_743_290_123))
    ],
    # MongoDB can lose a second when it shifts a date before 1970.
    "recent": [*map(DatetimeMS, (0, 951_782_400_000, 1_615_705_199_999, 1_706_743_290_123))],
    "date_text": ["2021-06-15", "2020-02-29T23:59:58.123Z", "2021-01-01T01:00:00+02:00"],
    "format": ["%Y-%m-%d", "%H:%M:%S.%L %z %Z", "%j %w %U %u %V %G %%", "%b %B"],
    "zone": ["UTC", "America/New_York", "Asia/Kolkata", "+02:00", "-0330"],
    "unit": ["year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond"],
    "year": [1969, 2000, 2024],
    "type": ["int", "long", "bool", "objectId"],
    "array": [[], [1], [3, 1, 2, 1], ["a", None, 2.5], [[1], {"a": 1}, 0]],
    # Which of two equal numbers a union keeps is left open, so these have one type of number.
    "set": [[], [3, 1, 2, 1], [2, "a", None], [[1], 3, "a"]],
    "object": [{}, {"a": 1}, {"b": [2], "a": None}],
    "pairs": [[], [["a", 1], ["b", 2], ["a", 3]], [{"k": "a", "v": 1}]],
}
#: What a stored value must be to stand for a kind.
STORED = {"string": str, "array": list, "object": dict, "any": object}
#: These may skip an operand. MongoDB would refuse a constant in it that fails, so none is an operation.
LAZY = {"$map", "$filter", "$reduce", "$cond", "$switch", "$ifNull", "$and", "$or"}
ZONED = {"timezone?": "zone"}
SHIFT = {"startDate": "recent", "unit": "unit", "amount": "offset"} | ZONED

#: By the kind of result: operators, and their operand. In it a kind's name stands for an
#: expression of that kind, and a member that ends in `?` is optional.
FORMS = {
    "number": [
        ("$add $subtract $multiply $divide $mod $sum $avg $min $max", ["number", "number"]),
        ("$abs $ceil $floor $round $trunc", ["number"]),
        ("$round $trunc", ["number", "offset"]),
        ("$pow", ["offset", "position"]),
        ("$sqrt $exp $ln $log10", ["step"]),
        ("$log", ["step", 2]),
        ("$toInt $toLong $toDouble", ["numeral"]),
        ("$cmp", ["any", "any"]),
        ("$size", ["array"]),
        ("$strLenCP $strLenBytes", ["string"]),
        ("$strcasecmp", ["string", "string"]),
        ("$indexOfCP $indexOfBytes", ["string", "word", "position"]),
        ("$indexOfArray", ["array", "any"]),
        ("$year $month $dayOfMonth $hour $minute $second $millisecond", {"date": "date"} | ZONED),
        ("$dayOfYear $dayOfWeek $week $isoDayOfWeek $isoWeek $isoWeekYear", "date"),
        ("$dateDiff", {"startDate": "date", "endDate": "date", "unit": "unit"} | ZONED),
        ("$subtract", ["date", "date"]),
    ],
    "bool": [
        ("$eq $ne $gt $gte $lt $lte $and $or", ["any", "any"]),
        ("$not $isArray $isNumber $toBool", ["any"]),
        ("$in", ["any", "array"]),
        ("$allElementsTrue $anyElementTrue", ["array"]),
        ("$setEquals $setIsSubset", ["array", "array"]),
        ("$regexMatch", {"input": "string", "regex": "pattern"}),
    ],
    "string": [
        ("$concat", ["string", "string"]),
        ("$toUpper $toLower", ["string"]),
        ("$substr $substrBytes $substrCP", ["string", "position", "position"]),
        ("$trim $ltrim $rtrim", {"input": "string", "chars?": "word"}),
        ("$replaceOne $replaceAll", {"input": "string", "find": "word", "replacement": "string"}),
        ("$dateToString", {"date": "date", "format?": "format"} | ZONED),
        ("$toString", ["numeral"]),
        ("$toString", ["date"]),
        ("$type", ["any"]),
    ],
    "date": [
        ("$dateAdd $dateSubtract", SHIFT),
        ("$dateTrunc", {"date": "date", "unit": "unit", "binSize?": "step"} | ZONED),
        ("$dateFromParts", {"year": "year", "month?": "offset", "day?": "offset"} | ZONED),
        ("$dateFromString", {"dateString": "date_text"}),
        ("$toDate", ["date_text"]),
        ("$add $subtract", ["date", "offset"]),
    ],
    "array": [
        ("$concatArrays $setDifference", ["array", "array"]),
        ("$setUnion $setIntersection", ["set", "set"]),
        ("$reverseArray", ["array"]),
        ("$slice", ["array", "offset"]),
        ("$slice", ["array", "offset", "step"]),
        ("$range", ["offset", "offset", "step"]),
        ("$split", ["string", "word"]),
        ("$objectToArray", ["object"]),
        ("$map", {"input": "array", "in": ["$$this", "any"]}),
        ("$filter", {"input": "array", "cond": {"$gt": ["$$this", "any"]}, "limit?": "step"}),
    ],
    "object": [("$mergeObjects", ["object", "object"]), ("$arrayToObject", ["pairs"])],
    "any": [
        ("$cond", ["bool", "any", "any"]),
        ("$ifNull $min $max", ["any", "any"]),
        ("$switch", {"branches": [{"case": "bool", "then": "any"}], "default": "any"}),
        ("$let", {"vars": {"x": "any"}, "in": {"p": "$$x", "q": "$$x.a"}}),
        ("$arrayElemAt", ["array", "offset"]),
        ("$first $last", ["array"]),
        ("$reduce", {"input": "array", "initialValue": "any", "in": ["$$this", "$$value"]}),
        ("$convert", {"input": "any", "to": "type", "onError": "word", "onNull?": "word"}),
    ],
}


def projected(draw):
    return {"pipeline": [{"$sort": {"_id": 1}}, {"$project": {"v": _operation(draw, _kind(draw))}}]}


def filtered(draw):
    return {"filter": {"$expr": _operation(draw, "bool")}}


def updated(draw):
    stages = [{"$set": {draw.pick(["a", "b", "v"]): _operation(draw, _kind(draw))}}]
    if draw.chance(0.2):
        stages.append({"$unset": draw.pick(values.NAMES)})
    return {"filter": {}, "update": stages, "many": draw.chance(0.7)}


def _kind(draw):
    return draw.pick(list(FORMS))


def _operation(draw, kind, depth=2):
    names, operand = draw.pick(FORMS[kind])
    name = draw.pick(names.split())
    return {name: _filled(draw, operand, 0 if name in LAZY else depth - 1)}


def _filled(draw, form, depth):
    if isinstance(form, list):
        return [_filled(draw, part, depth) for part in form]
    if isinstance(form, dict):
        return {
            name.removesuffix("?"): _filled(draw, part, depth)
            for name, part in form.items()
            if not name.endswith("?") or draw.chance(0.5)
        }
    return _expression(draw, form, depth) if form in LITERALS or form in FORMS else form


def _expression(draw, kind, depth):
    if kind in STORED and draw.chance(0.5):
        return _stored(draw, kind)
    if kind == "any":
        kind = draw.pick([kind for kind in FORMS if kind in LITERALS])
    if depth and kind in FORMS and draw.chance(0.4):
        return _operation(draw, kind, depth)
    return {"$literal": draw.pick(LITERALS[kind])}


def _stored(draw, kind):
    """Return a field, or where it is of another type a literal."""
    parts, _ = draw.place(STORED[kind])
    field = "$" + ".".join(part or "a" for part in parts if isinstance(part, str))
    if kind == "any":
        return field
    fallback = {"$literal": draw.pick(LITERALS[kind])}
    return {"$cond": [{"$eq": [{"$type": field}, kind]}, field, fallback]}
