"""Random bodies for `/aggregate`, which try its stages. Their expressions are simple ones."""

from bson import Int64

from tests.compat.generators import filters

COLLECTION = "cases"
ACCUMULATORS = ["$sum", "$avg", "$min", "$max", "$first", "$last", "$push", "$addToSet", "$count"]


def reshaped(draw):
    stage = _reshape(draw)
    # MongoDB moves a `$skip` ahead of a new root, and so past the documents that it would fail on.
    fails = stage.keys() & {"$replaceRoot", "$replaceWith"}
    return _body(draw, stage, then=() if fails else (_cut, _count))


def unwound(draw):
    return _body(draw, _unwind(draw), then=(_match, _cut, _count))


def grouped(draw):
    before = [_unwind(draw)] if draw.chance(0.2) else []
    stage = draw.pick([_group, _group, _bucket, _sort_by_count])(draw)
    return _body(draw, *before, stage, then=(_cut, _count))


def joined(draw):
    after = [{"$unwind": "$j"}] if draw.chance(0.2) else []
    return _body(draw, _lookup(draw), *after)


def faceted(draw):
    makers = [_reshape, _unwind, _group, _match, _sort, _cut, _count, _lookup]
    branches = draw.several(lambda: (draw.name(), [draw.pick(makers)(draw)]))
    return _body(draw, {"$facet": draw.spoil(dict(branches))})


def _body(draw, *stages, then=()):
    """A `$sort` comes only where `_id` still breaks its ties."""
    head = [make(draw) for make in (_match, _sort, _cut) if draw.chance(0.2)]
    tail = [make(draw) for make in then if draw.chance(0.1)]
    return {"pipeline": [*head, *stages, *tail]}


def _field(draw, kind=object):
    return "$" + _path(draw, kind)


def _path(draw, kind=object):
    parts, _ = draw.place(kind)
    return draw.blur(parts[:1] if draw.chance(0.4) else parts)


def _expression(draw):
    if draw.chance(0.7):
        return _field(draw)
    return draw.pick(
        [
            {"$literal": draw.value(1)},
            [_field(draw), _field(draw)],
            {draw.name(): _field(draw), "k": _field(draw)},
            *("$$ROOT", "$$REMOVE", "text", None),
        ]
    )


def _match(draw):
    return {"$match": filters.broad_filter(draw)}


def _sort(draw):
    """A position can make a path ambiguous, which only a sort that is carried out refuses."""
    first, *rest = _path(draw).split(".")
    path = ".".join([first, *(part for part in rest if not part.isdigit())])
    return {"$sort": {path: draw.pick([1, -1]), "_id": draw.pick([1, -1])}}


def _cut(draw):
    return {draw.pick(["$limit", "$skip"]): draw.spoil(draw.pick([1, 2, 2.0, Int64(3), 9]))}


def _count(draw):
    return {"$count": draw.spoil(draw.name())}


def _reshape(draw):
    def fields(rule):
        return draw.spoil(dict(draw.several(lambda: (_path(draw), draw.spoil(rule())))))

    name = draw.pick(["$project"] * 3 + ["$addFields", "$set", "$unset", "$replaceRoot"])
    if name == "$unset":
        return {name: draw.spoil(draw.pick([_path(draw), draw.several(lambda: _path(draw))]))}
    if name == "$replaceRoot":
        root = _expression(draw) if draw.chance(0.3) else {"k": _expression(draw)}
        return draw.pick([{name: {"newRoot": root}}, {"$replaceWith": root}])
    if name != "$project":
        return {name: fields(lambda: _expression(draw))}
    spec = fields(draw.pick([lambda: 0, lambda: 1, lambda: draw.pick([True, _expression(draw)])]))
    if isinstance(spec, dict) and draw.chance(0.25):
        spec = spec | {"_id": draw.pick([0, 0, 1])}
    return {name: spec}


def _unwind(draw):
    spec = {"path": draw.spoil(_field(draw, list))}
    if draw.chance(0.4):
        spec["includeArrayIndex"] = draw.spoil(draw.pick(["i", _path(draw)]))
    if draw.chance(0.5):
        spec["preserveNullAndEmptyArrays"] = draw.spoil(draw.chance(0.8))
    return {"$unwind": spec if len(spec) > 1 else spec["path"]}


def _outputs(draw):
    def output():
        name = draw.pick(ACCUMULATORS)
        operand = {} if name == "$count" else _expression(draw)
        return draw.pick("xyz"), draw.spoil({name: draw.spoil(operand)})

    return dict(draw.several(output))


def _group(draw):
    return {"$group": {"_id": None if draw.chance(0.3) else _expression(draw), **_outputs(draw)}}


def _bucket(draw):
    bounds = draw.pick([[0, 2, 5], [-4, 1.0, Int64(3), 2**31], ["", "ab", "c"], draw.array(1)])
    spec = {"groupBy": draw.spoil(_field(draw)), "boundaries": bounds}
    if draw.chance(0.9):
        spec["default"] = draw.pick([None, "other", -9, draw.value(1)])
    if draw.chance(0.5):
        spec["output"] = _outputs(draw)
    return {"$bucket": spec}


def _sort_by_count(draw):
    return {"$sortByCount": draw.spoil(_field(draw))}


def _lookup(draw):
    spec = {"from": COLLECTION, "as": "j" if draw.chance(0.7) else draw.spoil(_path(draw))}
    local = _path(draw) or "a"
    foreign = draw.pick([local, "_id", _path(draw) or "a"])
    if draw.chance(0.6):
        spec |= {"localField": local, "foreignField": foreign}
        return {"$lookup": spec | {"pipeline": [_cut(draw)]} if draw.chance(0.2) else spec}
    test = {draw.pick(["$eq", "$eq", "$lt"]): [f"${foreign}", "$$v"]}
    more = draw.several(lambda: draw.pick([_cut, _count, _reshape])(draw), 0, 1)
    pipeline = [{"$match": {"$expr": test}}, *more]
    return {"$lookup": spec | {"let": {"v": f"${local}"}, "pipeline": pipeline}}
