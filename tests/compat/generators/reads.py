"""Random bodies for `/find`, `/count` and `/distinct`."""

from bson import Decimal128, Int64

from tests.compat.generators import filters

MALFORMED_SORTS = [{"a": 0}, {"a": 2}, {"a": "asc"}, {"a": None}, {"": 1}, {"a..b": 1}, {"$a": 1}]
MALFORMED_PROJECTIONS = [
    {"a": 1, "b": 0},
    {"a": 1, "a.b": 1},
    {"a": {}},
    {"": 1},
    {"a.": 1},
    {"$a": 1},
    {"a.$.b": 1},
    {"a.$": 0},
    {"a.$": 1, "b.$": 1},
    {"a": {"$unknown": 1}},
    {"a": {"$elemMatch": 1}},
    {"a": {"$slice": "1"}},
]


def filtered(draw):
    return {"filter": filters.filter(draw)}


def sorted_page(draw):
    body = {"filter": filters.broad_filter(draw), "sort": _sort(draw)}
    if draw.chance(0.3):
        body["skip"] = draw.pick([0, 1, 2, 9])
    if draw.chance(0.3):
        body["limit"] = draw.pick([1, 2, 3, 9])
    if draw.chance(0.1):
        body["projection"] = _projection(draw)
    return body


def projected(draw):
    return {"filter": filters.broad_filter(draw), "projection": _projection(draw)}


def projected_by_position(draw):
    parts, array = draw.outer_array()
    path = draw.blur(parts)
    # Past a missing part of the path, MongoDB would look among the other fields.
    others = _projection(draw) if "." not in path and draw.chance(0.25) else {}
    return {
        "filter": filters.on_element(draw, path, array, draw.inside(array)),
        "projection": {f"{path}.$": 1} | others,
    }


def distinct(draw):
    field = ".".join(
        part or "a" for part in draw.path().split(".")
    )  # Lodestore takes no empty part.
    return {"field": field, "filter": filters.broad_filter(draw)}


def _sort(draw):
    if draw.chance(0.02):
        return draw.pick(MALFORMED_SORTS)
    sort = dict(draw.several(lambda: (draw.path(), draw.pick([1, -1, 1, -1, 1.0, Int64(-1)]))))
    # Lodestore reads no path after a leading `_id`, and so cannot find their arrays parallel.
    return {"_id": sort["_id"]} if next(iter(sort)) == "_id" else sort


def _projection(draw):
    if draw.chance(0.02):
        return draw.pick(MALFORMED_PROJECTIONS)
    flags = draw.pick([[1, 1, True, 2.5, Int64(-1)], [0, 0, False, -0.0, Decimal128("0")]])
    projection = dict(draw.several(lambda: _projected_field(draw, draw.pick(flags))))
    return projection | {"_id": draw.pick([0, 0, 1])} if draw.chance(0.25) else projection


def _projected_field(draw, flag):
    parts, array = draw.place(list)
    if draw.chance(0.15):
        return parts[0], {"$elemMatch": filters.element_filter(draw, array)}
    if draw.chance(0.25):
        window = [draw.pick([0, 1, 5, -1, -2, -5]), draw.pick([1, 2, 2.5, 9])]
        path, rule = draw.blur(parts), {"$slice": draw.pick([window, draw.number()])}
    else:
        path, rule = draw.path(), flag
    first, dot, rest = path.partition(".")
    return (first, {rest: rule}) if dot and "." not in rest and draw.chance(0.2) else (path, rule)
