"""Random bodies for `/update` and `/delete`."""

from bson import Int64

from schemas.extjson import dumps
from tests.compat.generators import filters, values
from tests.compat.generators.draw import dotted, places

MALFORMED = [
    {"$set": 1},
    {"$unknown": {"a": 1}},
    {"$set": {"a": 1}, "b": 1},
    {"$set": {"": 1}},
    {"$set": {"a..b": 1}},
    {"$set": {"$[]": 1}},
    {"$set": {"a.$.b.$": 1}},
    {"$set": {"a.$[unknown]": 1}},
    {"$set": {"a": 1}, "$unset": {"a.b": 1}},
    {"$rename": {"a": "a"}},
    {"$rename": {"a.$[]": "b"}},
    {"$bit": {"a": {"not": 1}}},
    {"$currentDate": {"a": {"$type": "text"}}},
    {"$push": {"a": {"$each": [], "$unknown": 1}}},
    {"$addToSet": {"a": {"$each": [], "$slice": 1}}},
]


def update(draw):
    return {"filter": filters.broad_filter(draw), "update": _update(draw), "many": draw.chance(0.3)}


def update_one_document(draw):
    """Aim at the document that the path came from, where an operator is most likely to apply."""
    name = draw.pick(list(OPERATORS))
    parts, value = draw.place(OPERATORS[name][0])
    path = dotted(parts)
    return {"filter": {path: {"$eq": value}}, "update": _operation(draw, name, path, value)}


def update_by_position(draw):
    parts, array = draw.outer_array()
    path, place = dotted(parts), draw.inside(array)
    name, rest, value = _aim(draw, place)
    return {
        "filter": filters.on_element(draw, path, array, place),
        "update": _operation(draw, name, dotted([path, "$", *rest]), value),
        "many": draw.chance(0.3),
    }


def update_elements(draw):
    """Use `$[]` and `$[name]`, perhaps nested, and perhaps twice on one array."""
    parts, array = draw.outer_array()
    operations, array_filters = [], []

    def spell(part, element):
        if isinstance(part, str) or draw.chance(0.15):
            return part
        inner, value = draw.pick([((), element), ((), element), *places(element)])
        condition = filters.condition(draw, value)
        # MongoDB loses the name of an array filter that is an empty `$all`.
        if draw.chance(0.45) or b'"$all":[]' in dumps(condition):
            return "$[]"
        name = f"e{len(array_filters)}"
        array_filters.append({f"{name}.{draw.blur(inner)}".rstrip("."): condition})
        return f"$[{name}]"

    for _ in range(1 if draw.chance(0.75) else 2):
        name, rest, value = _aim(draw, draw.inside(array))
        inner = [spell(0, draw.like(array)), *(spell(part, value) for part in rest)]
        operations.append(_operation(draw, name, dotted([*parts, *inner]), value))
    return {
        "filter": {dotted(parts): {"$type": "array"}} if draw.chance(0.9) else {},
        "update": _merge(operations),
        "array_filters": array_filters,
        "many": draw.chance(0.3),
        "upsert": draw.chance(0.1),
    }


def replace(draw):
    return {"filter": filters.broad_filter(draw), "update": _replacement(draw)}


def upsert(draw):
    change = _replacement(draw) if draw.chance(0.2) else _update(draw)
    return {"filter": _seed(draw), "update": change, "upsert": True, "many": draw.chance(0.15)}


def delete(draw):
    return {"filter": filters.filter(draw), "many": draw.chance(0.5)}


def _update(draw):
    def one():
        name = draw.pick(["$set", "$unset", "$max"] if draw.chance(0.3) else list(OPERATORS))
        parts, value = draw.place(OPERATORS[name][0])
        if draw.chance(0.35):
            parts = (*parts[: draw.random.randint(0, len(parts))], draw.name())
        return _operation(draw, name, dotted(parts), value)

    return draw.pick(MALFORMED) if draw.chance(0.02) else _merge(draw.several(one))


def _operation(draw, name, path, value):
    return {name: {path: draw.spoil(OPERATORS[name][1](draw, value))}}


def _merge(operations):
    merged = {}
    for operation in operations:
        for name, fields in operation.items():
            merged.setdefault(name, {}).update(fields)
    return merged


def _aim(draw, place):
    """For a place in an array, return an operator, the path within the element, and the value."""
    parts, value = place
    fitting = [name for name, (kind, _) in OPERATORS.items() if isinstance(value, kind)]
    name = "$set" if draw.chance(0.3) else draw.pick(fitting)
    return name, (*parts[1:], draw.name()) if draw.chance(0.1) else parts[1:], value


def _replacement(draw):
    return draw.subdocument() | ({"_id": draw.pick(values.IDS)} if draw.chance(0.25) else {})


def _seed(draw, depth=1):
    """Return a filter that seldom matches, with the kinds of equality that an upsert copies."""

    def clause():
        if depth and draw.chance(0.2):
            clauses = draw.several(lambda: _seed(draw, depth - 1), 1, 2)
            return draw.pick(["$and", "$and", "$or", "$nor"]), clauses
        path, value = dotted(draw.several(draw.name, 1, 2)), draw.value()
        if draw.chance(0.2):
            path, value = "_id", draw.pick(values.IDS)
        equalities = [value, value, {"$eq": value}, {"$in": [value]}, {"$all": [value]}]
        return path, draw.pick([*equalities, filters.operators(draw, value)])

    return dict(draw.several(clause))


def _anything(draw, value):
    return draw.like(value) if draw.chance(0.4) else draw.value()


def _number(draw, _):
    return draw.number()


def _new_name(draw, _):
    return dotted(draw.several(draw.name, 1, 2))


def _clock(draw, _):
    return draw.pick([True, False, {"$type": "date"}, {"$type": "timestamp"}])


def _bit(draw, _):
    masks = [0, 1, 6, -1, 2**31 - 1, Int64(5), Int64(2**40)]
    return dict(draw.several(lambda: (draw.pick(["and", "or", "xor"]), draw.pick(masks)), 1, 2))


def _elements(draw, array):
    return draw.several(lambda: _anything(draw, array), 0, 4)


def _add_to_set(draw, array):
    if draw.chance(0.5):
        return _anything(draw, array)
    return {"$each": draw.spoil(_elements(draw, array))}


def _push(draw, array):
    if draw.chance(0.3):
        return draw.value()
    keys = draw.several(lambda: (_new_name(draw, array), draw.pick([1, -1])), 1, 2)
    options = {
        "$position": draw.pick([0, 1, -1, -2, 9, draw.number()]),
        "$slice": draw.pick([0, 2, 3, -1, -2, draw.number()]),
        "$sort": draw.pick([1, -1, dict(keys), dict(keys)]),
    }
    modifiers = [("$each", _elements(draw, array))]
    modifiers += [(name, option) for name, option in options.items() if draw.chance(0.4)]
    draw.random.shuffle(modifiers)
    return {name: draw.spoil(operand) for name, operand in modifiers}


def _pull(draw, array):
    return draw.like(array) if draw.chance(0.4) else filters.element_filter(draw, array)


#: For each operator, the kind of value that it is meant for, and the maker of its operand.
OPERATORS = {
    **dict.fromkeys(["$set", "$setOnInsert", "$unset", "$min", "$max"], (object, _anything)),
    "$rename": (object, _new_name),
    "$currentDate": (object, _clock),
    "$inc": (values.NUMBER, _number),
    "$mul": (values.NUMBER, _number),
    "$bit": (int, _bit),
    "$push": (list, _push),
    "$addToSet": (list, _add_to_set),
    "$pop": (list, lambda draw, _: draw.pick([1, -1, 1.0, Int64(-1)])),
    "$pull": (list, _pull),
    "$pullAll": (list, _elements),
}
