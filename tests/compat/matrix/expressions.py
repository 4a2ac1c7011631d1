"""The examples of the expression operators. Their arguments are varied as constants and as fields."""

from itertools import combinations, product

from tests.compat.matrix.cases import (
    Case,
    aggregating,
    inserting,
    is_safe,
    part_at,
    places,
    replaced,
    variations,
)
from tests.compat.matrix.values import DATE, FEW, NUMBERS, UUID, VALUES

_ZONE = {"timezone": "America/New_York"}
_TIME = {"hour": 1, "minute": 2, "second": 3, "millisecond": 4}
_SEARCH = {"input": "Cafés and cafes", "regex": "(c)af(é)?", "options": "i"}
_NUMBERS = [3, 1.5, 2]
_DATE_PARTS = (
    "$year $month $dayOfMonth $hour $minute $second $millisecond $dayOfYear $dayOfWeek $week "
    "$isoDayOfWeek $isoWeek $isoWeekYear"
)
_OF_A_NUMBER = (
    "$abs $ceil $floor $sqrt $exp $ln $log10 $sin $cos $tan $asin $acos $atan $sinh $cosh $tanh $asinh "
    "$acosh $atanh $degreesToRadians $radiansToDegrees $bitNot"
)
#: Every pair of numbers is tried with these.
OF_TWO_NUMBERS = (
    "$add $subtract $multiply $divide $mod $pow $log $atan2 $round $trunc $bitAnd $bitOr "
    "$bitXor $cmp"
)
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond")
_TYPES = ("double", "string", "objectId", "bool", "date", "int", "long", "decimal")

#: Under the names of some operators, the operands of their examples.
EXAMPLES = {
    _OF_A_NUMBER: [[1]],
    OF_TWO_NUMBERS: [[7, 2]],
    "$add $subtract": [[DATE, 2]],
    "$eq $ne $gt $gte $lt $lte $and $or $ifNull": [[1, "a"]],
    "$not $literal $type $isNumber $isArray $toBool $toInt $toLong $toDouble $toDecimal $toString "
    "$toDate $toObjectId $toUUID $toHashedIndexKey $binarySize $bsonSize $tsSecond $tsIncrement": [
        ["1"]
    ],
    "$cond": [[True, 1, 2], {"if": True, "then": 1, "else": 2}],
    "$switch": [
        {"branches": [{"case": True, "then": 1}], "default": 2},
        {"branches": [{"case": 0, "then": 1}]},
    ],
    "$let": [{"vars": {"x": 1}, "in": "$$x"}],
    "$rand": [[1]],
    "$meta": ["textScore"],
    "$convert": [
        *({"input": "1", "to": to} for to in _TYPES),
        {"input": "1", "to": "int", "onError": "bad", "onNull": "none"},
        *(
            {"input": "6162", "to": {"type": "binData", "subtype": 0}, "format": it}
            for it in ("hex", "base64")
        ),
        *(
            {"input": UUID, "to": "string", "format": it}
            for it in ("auto", "utf8", "uuid", "base64url")
        ),
    ],
    "$toUpper $toLower $strLenCP $strLenBytes": [["Aé"]],
    "$concat $strcasecmp $split": [["a-é", "-"]],
    "$substr $substrBytes $substrCP": [["aébcd", 1, 2]],
    "$indexOfCP $indexOfBytes": [["aébcb", "b", 1, 9]],
    "$trim $ltrim $rtrim": [{"input": " a12a ", "chars": " a"}],
    "$replaceOne $replaceAll": [{"input": "aba", "find": "a", "replacement": "é"}],
    "$regexMatch $regexFind $regexFindAll": [_SEARCH, {"input": "aé b", "regex": "b*"}],
    "$size $first $last $reverseArray $allElementsTrue $anyElementTrue": [[[1, 0]]],
    "$arrayElemAt": [[[1, 2, 3], 1]],
    "$in": [[1, [2, 1]]],
    "$indexOfArray": [[[1, 2, 1], 1, 1, 3]],
    "$slice": [[[1, 2, 3], 2], [[1, 2, 3], 1, 1]],
    "$range": [[0, 5, 2]],
    "$concatArrays $setUnion $setIntersection $setDifference $setEquals $setIsSubset": [
        [[1, "a"], [1]]
    ],
    "$map": [{"input": [1, 2], "as": "x", "in": "$$x"}],
    "$filter": [{"input": [1, 0, 2], "as": "x", "cond": "$$x", "limit": 1}],
    "$reduce": [{"input": [1, 2], "initialValue": 0, "in": ["$$value", "$$this"]}],
    "$zip": [
        {"inputs": [[1, 2], [3]], "useLongestLength": True, "defaults": [8, 9]},
        {"inputs": [[1, 2], [3]]},
    ],
    "$sortArray": [
        {"input": [2, 1], "sortBy": -1},
        {"input": [{"a": 2}, {"a": 1}], "sortBy": {"a": 1}},
    ],
    "$firstN $lastN $minN $maxN": [{"input": _NUMBERS, "n": 2}],
    "$sum $avg $min $max $stdDevPop $stdDevSamp": [[_NUMBERS], [1, 2]],
    "$median": [{"input": _NUMBERS, "method": "approximate"}],
    "$percentile": [{"input": _NUMBERS, "p": [0.5, 0.9], "method": "approximate"}],
    "$mergeObjects": [[{"a": 1}, {"b": 2}], [[{"a": 1}, {"b": 2}]]],
    "$objectToArray": [[{"a": 1}]],
    "$arrayToObject": [[[["a", 1], ["b", 2]]], [[{"k": "a", "v": 1}, {"k": "b", "v": 2}]]],
    "$getField": [{"field": "a", "input": {"a": 1}}, "_id"],
    "$setField": [{"field": "a", "input": {"a": 1}, "value": 2}],
    "$unsetField": [{"field": "a", "input": {"a": 1}}],
    _DATE_PARTS: [[DATE], {"date": DATE, **_ZONE}],
    "$dateToParts": [{"date": DATE, **_ZONE, "iso8601": False}],
    "$dateToString": [
        {
            "date": DATE,
            "format": "%Y %m %d %H %M %S %L %j %w %U %u %V %G %z %Z %b %B %%",
            **_ZONE,
            "onNull": 1,
        },
        {"date": DATE, **_ZONE},
    ],
    "$dateFromString": [
        {"dateString": "15/06/2021 16:08", "format": "%d/%m/%Y %H:%M", **_ZONE},
        {"dateString": "2021-06-15T16:08:10Z", "onError": 1, "onNull": 2},
    ],
    "$dateFromParts": [
        {"year": 2021, "month": 6, "day": 15, **_TIME, **_ZONE},
        {"isoWeekYear": 2021, "isoWeek": 24, "isoDayOfWeek": 2},
    ],
    "$dateAdd $dateSubtract": [
        {"startDate": DATE, "unit": it, "amount": 5, **_ZONE} for it in _UNITS[::2]
    ],
    "$dateDiff": [
        {"startDate": DATE, "endDate": DATE, "unit": it, **_ZONE, "startOfWeek": "mon"}
        for it in _UNITS[1::2]
    ],
    "$dateTrunc": [
        {"date": DATE, "unit": it, "binSize": 2, **_ZONE, "startOfWeek": "mon"}
        for it in _UNITS[1:6]
    ],
}
_DATE_TEXTS = [
    *(
        "2021/05/06",
        "May 6, 2021",
        "Thu, 06 May 2021 00:00:00 GMT",
        "6 May 2021 4:05 pm",
        "05/06/2021",
    ),
    *(
        "2021-05-06",
        "2021-5-6",
        "20210506",
        "2021-05-06 07:08",
        "2021-05-06T07:08:09.1234+02:00",
        "2021-05",
    ),
    *(
        "2021-05-06T07:08:09 EST",
        "2021-05-06 07:08:09 -0130",
        "06.05.2021",
        "06-May-2021",
        "May 2021",
    ),
    *(
        "2021-02-30",
        "2021-13-01",
        "12:30",
        "tomorrow",
        "May 6",
        " 2021-05-06 ",
        "2021-W18-4",
        "2021",
    ),
]
_NUMBER_TEXTS = [
    "-5",
    "+5",
    " 5",
    "5 ",
    "0x1F",
    "1e3",
    ".5",
    "5.",
    "-0",
    "1e999",
    "1e-999",
    "nan",
    "-INF",
    "1_0",
]
#: These operands are tried as they are.
AS_THEY_ARE = {
    "$toDate": _DATE_TEXTS,
    "$toInt $toLong $toDouble $toDecimal": _NUMBER_TEXTS,
    "$toString": [1e15, 1e16, 1e17, 1e21, 1e-4, 1e-5, 1e-7, 123456.789, 0.1 + 0.2],
    "$toObjectId": ["507f1f77bcf86cd799439011", "x" * 24],
    "$toUUID": [str(UUID.as_uuid()), UUID.hex()],
}

_SETUP = (inserting([{"_id": 1, **{f"v{n}": value for n, value in enumerate(VALUES)}}]),)
_FIELDS = [*(f"$v{n}" for n in range(len(VALUES))), "$missing"]


def field_of(value):
    return f"$v{list(map(repr, VALUES)).index(repr(value))}"


def _operands(name, example):
    yield from variations(example, values=[*VALUES, "$missing"])
    arguments = [path for path in places(example, 1) if path and part_at(example, path) != "$$x"]
    for path, field in product(arguments, _FIELDS):
        yield replaced(example, path, field)
    few = list(map(field_of, FEW))
    for (one, other), (first, second) in product(combinations(arguments[:5], 2), product(few, few)):
        yield replaced(replaced(example, one, first), other, second)
    if name in OF_TWO_NUMBERS.split() and example == [7, 2]:
        yield from map(list, product(_FIELDS[: len(NUMBERS)], repeat=2))


def cases():
    for table, operands in ((EXAMPLES, _operands), (AS_THEY_ARE, lambda _, it: [it])):
        for names, examples in table.items():
            for name, example in product(names.split(), examples):
                for operand in filter(is_safe, operands(name, example)):
                    # A random number is only compared with 1.
                    expression = (
                        {"$lt": [{name: operand}, 1]} if name == "$rand" else {name: operand}
                    )
                    yield Case(name, aggregating({"$project": {"_id": 0, "r": expression}}), _SETUP)
