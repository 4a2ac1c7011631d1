"""The examples of the pipeline's stages, accumulators and window functions."""

from itertools import product

from bson import Int64
from bson.datetime_ms import DatetimeMS

from storage.read.pipeline.granularity import SERIES
from tests.compat.matrix.cases import COLLECTION, Case, aggregating, inserting, is_safe, variations
from tests.compat.matrix.values import NUMBERS, VALUES

_HOUR = 3_600_000
_DOCUMENTS = [
    {"_id": 1, "g": "x", "n": 1, "t": DatetimeMS(0), "v": 10, "a": [1, 2], "o": {"p": 1}, "up": 2},
    {
        "_id": 2,
        "g": "x",
        "n": 2,
        "t": DatetimeMS(2 * _HOUR),
        "v": None,
        "a": [],
        "o": {"p": 2},
        "up": 3,
    },
    {"_id": 3, "g": "x", "n": 5, "t": DatetimeMS(3 * _HOUR), "v": 4.5, "o": {"q": 3}},
    {"_id": 4, "g": "y", "n": 7, "t": DatetimeMS(7 * _HOUR), "a": 3, "up": 1},
]
_OTHER = [{"_id": 1, "k": 1}, {"_id": 9, "k": [2, 5]}]
_SETUP = (inserting(_DOCUMENTS), inserting(_OTHER, "other"))
_SHOWN = tuple({"find": name} for name in (COLLECTION, "other", "a"))
_BY_N = {"sortBy": {"n": 1}}
_SUM = {"s": {"$sum": "$n"}}
_GRAPH = {"startWith": "$up", "connectFromField": "up", "connectToField": "_id", "as": "r"}

STAGES = {
    "$match": [{"n": 1}],
    "$project": [{"n": 1, "o.p": 1, "x": "$g"}, {"o": {"p": 0}, "_id": 0}],
    "$addFields $set": [{"x": "$n", "o": {"z": 1}, "a.b": 2}],
    "$unset": ["n", ["n", "o.p"]],
    "$replaceRoot": [{"newRoot": {"x": "$n"}}],
    "$replaceWith": [{"x": "$n"}],
    "$sort": [{"g": -1, "_id": 1}],
    "$limit $skip": [2],
    "$count": ["total"],
    "$sample": [{"size": 9}],
    "$unwind": ["$a", {"path": "$a", "includeArrayIndex": "i", "preserveNullAndEmptyArrays": True}],
    "$group": [{"_id": "$g", **_SUM}],
    "$sortByCount": ["$g"],
    "$bucket": [{"groupBy": "$n", "boundaries": [0, 3, 6], "default": "z", "output": _SUM}],
    "$bucketAuto": [
        {"groupBy": "$n", "buckets": 2, "output": _SUM},
        *({"groupBy": "$n", "buckets": 3, "granularity": it} for it in ("R5", "POWERSOF2")),
    ],
    "$facet": [{"x": [{"$limit": 1}], "y": [{"$count": "c"}]}],
    "$lookup": [
        {"from": "other", "localField": "n", "foreignField": "k", "as": "r"},
        {"from": "other", "let": {"x": "$n"}, "pipeline": [{"$set": {"x": "$$x"}}], "as": "r"},
        {"pipeline": [{"$documents": [{"b": 1}]}], "as": "r"},
    ],
    "$graphLookup": [
        {
            "from": COLLECTION,
            **_GRAPH,
            "maxDepth": 0,
            "depthField": "d",
            "restrictSearchWithMatch": {"g": "x"},
        }
    ],
    "$unionWith": ["other", {"coll": "other", "pipeline": [{"$limit": 1}]}],
    "$redact": [{"$cond": [{"$eq": ["$p", 1]}, "$$PRUNE", "$$DESCEND"]}, "$$KEEP"],
    "$densify": [
        {"field": "n", "partitionByFields": ["g"], "range": {"step": 2, "bounds": "full"}},
        {"field": "n", "partitionByFields": ["g"], "range": {"step": 1, "bounds": "partition"}},
        {"field": "n", "range": {"step": 2, "bounds": [0, 6]}},
        {"field": "t", "range": {"step": 2, "unit": "hour", "bounds": "full"}},
    ],
    "$fill": [
        {"output": {"v": {"value": 0}}},
        {"partitionBy": "$g", **_BY_N, "output": {"v": {"method": "linear"}}},
        {"partitionByFields": ["g"], **_BY_N, "output": {"v": {"method": "locf"}}},
    ],
    "$setWindowFields": [{"partitionBy": "$g", **_BY_N, "output": _SUM}],
    "$indexStats $planCacheStats $collStats": [{}],
}
WRITING = {
    "$out": ["other", {"db": "matrix", "coll": "other"}],
    "$merge": [
        "other",
        {"into": {"db": "matrix", "coll": "other"}, "on": "_id", "whenNotMatched": "discard"},
        *({"into": "other", "whenMatched": it} for it in ("replace", "keepExisting", "fail")),
        {"into": "other", "let": {"x": "$n"}, "whenMatched": [{"$set": {"x": "$$x"}}]},
    ],
}
_PLAIN = "$sum $avg $min $max $first $last $push $addToSet $stdDevPop $stdDevSamp"
ACCUMULATORS = {
    _PLAIN: ["$v"],
    "$count": [{}],
    "$firstN $lastN $minN $maxN": [{"input": "$v", "n": 2}],
    "$top $bottom": [{"output": "$v", "sortBy": {"_id": -1}}],
    "$topN $bottomN": [{"output": "$v", "sortBy": {"_id": -1}, "n": 2}],
    "$median": [{"input": "$v", "method": "approximate"}],
    "$percentile": [{"input": "$v", "p": [0.3, 0.9], "method": "approximate"}],
}
WINDOW_FUNCTIONS = {
    "$covariancePop $covarianceSamp": [["$n", "$v"]],
    "$derivative $integral": [{"input": "$n"}],
    "$expMovingAvg": [{"input": "$v", "N": 2}, {"input": "$v", "alpha": 0.25}],
    "$rank $denseRank $documentNumber": [{}],
    "$shift": [{"output": "$v", "by": 1, "default": 0}],
    "$locf $linearFill": ["$v"],
}
_WINDOWS = [
    ({"n": 1}, {"documents": [-1, "current"]}),
    ({"n": 1}, {"range": ["unbounded", 2]}),
    ({"t": 1}, {"range": [-2, 0], "unit": "hour"}),
]
#: These stages give their documents in no promised order.
_UNORDERED = (
    "$group",
    "$sample",
    "$sortByCount",
    "$densify",
    "$fill",
    "$setWindowFields",
    "$bucket",
)
#: These leave out what tells of the server, is random or has no promised order.
_AFTERWARDS = {
    "$indexStats": [{"$group": {"_id": "$name"}}],
    "$collStats": [{"$group": {"_id": "$ns"}}],
    "$planCacheStats": [{"$group": {"_id": 0}}],
    "$sample": [{"$count": "n"}],
    "$graphLookup": [{"$set": {"r": {"$sortArray": {"input": "$r", "sortBy": {"_id": 1}}}}}],
}


def _each(table):
    for names, examples in table.items():
        yield from product(names.split(), examples)


def _stored(values):
    return (inserting([{"_id": n, "n": n, "v": value} for n, value in enumerate(values)]),)


_SPREADS = [
    _stored([0, *(1.007**n for n in range(-400, 400))]),
    _stored([0, 1, 10, 64, Int64(1000)]),
]


def _grouped(name, operand):
    sets = [{"$set": {"r": {"$sortArray": {"input": "$r", "sortBy": 1}}}}] * (name == "$addToSet")
    return aggregating({"$group": {"_id": None, "r": {name: operand}}}, *sets)


def _windowed(name, operand, sort=_BY_N["sortBy"], **window):
    if name in ("$derivative", "$integral") and not window:
        window = {"window": {"documents": [-1, 0]}}
    stage = {"$setWindowFields": {"sortBy": sort, "output": {"r": {name: operand, **window}}}}
    kept = {"$sortArray": {"input": "$r", "sortBy": 1}} if name == "$addToSet" else 1
    return aggregating(stage, {"$project": {"r": kept}})


def cases():
    for name, example in _each(STAGES):
        after = _AFTERWARDS.get(name, [])
        for spec in variations(example):
            command = aggregating({name: spec}, *after)
            yield Case(name, command, _SETUP, is_ordered=name not in _UNORDERED)
    for series, setup in product(SERIES, _SPREADS):
        spec = {"groupBy": "$v", "buckets": 400, "granularity": series}
        yield Case("$bucketAuto", aggregating({"$bucketAuto": spec}), setup)
    for spec in variations([{"a": 1}, {"$literal": {"b": 2}}]):
        yield Case("$documents", aggregating({"$documents": spec}) | {"aggregate": 1}, _SETUP)
    for name, example in _each(WRITING):
        for spec in variations(example):
            yield Case(name, aggregating({name: spec}), _SETUP, _SHOWN)
    grouping = [*_each(ACCUMULATORS), ("$mergeObjects", "$o")]
    windowing = [*_each(ACCUMULATORS), *_each(WINDOW_FUNCTIONS)]
    for examples, make in ((grouping, _grouped), (windowing, _windowed)):
        for name, example in examples:
            for operand in filter(is_safe, variations(example)):
                yield Case(name, make(name, operand), _SETUP)
    for (name, example), (sort, window) in product(windowing, _WINDOWS):
        for each in variations(window) if name == "$sum" else [window]:
            yield Case(name, _windowed(name, example, sort, window=each), _SETUP)
    mixtures = [VALUES, NUMBERS, *([value, 1, None, value] for value in VALUES)]
    for setup in map(_stored, mixtures):
        for name, example in [*grouping, ("$mergeObjects", "$v")]:
            yield Case(name, _grouped(name, example), setup)
        for name, example in windowing:
            yield Case(name, _windowed(name, example), setup)
