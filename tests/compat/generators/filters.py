"""Random filters. Each entry of `OPERATORS` makes a condition from a value it should be near."""

from bson import Int64, Regex

from schemas.extjson import dumps
from tests.compat.generators import values
from tests.compat.generators.draw import places

MALFORMED = [
    {"$and": []},
    {"$or": {"a": 1}},
    {"$nor": [1]},
    {"$and": [{"$ne": False}]},
    {"$not": {"a": 1}},
    {"$gt": 1},
    {"$unknown": 1},
    {"a": {"$unknown": 1}},
    {"a": {"$gt": 1, "b": 1}},
    {"a": {"$or": [{"b": 1}]}},
    {"a": {"$in": [{"$gt": 1}]}},
    {"a": {"$not": {}}},
    {"a": {"$mod": [0, 1]}},
    {"a": {"$mod": [1, 2, 3]}},
    {"a": {"$options": "i"}},
    {"a": {"$regex": "("}},
    {"a": {"$regex": "a", "$options": "q"}},
    {"a": {"$regex": Regex("a", "i"), "$options": "m"}},
    {"a": {"$all": [{"$elemMatch": {"b": 1}}, 1]}},
    {"a": {"$all": [{"$gt": 1}]}},
    {"a": {"$elemMatch": {"$gt": 1, "b": 1}}},
    {"a": {"$comment": "why"}},
]


def filter(draw, depth=2):
    if draw.chance(0.01):
        return draw.pick(MALFORMED)
    clauses = dict(draw.several(lambda: _clause(draw, depth), 1, 1 if draw.chance(0.7) else 3))
    return clauses | {"$comment": draw.scalar()} if draw.chance(0.02) else clauses


def broad_filter(draw):
    """Return a filter for a request whose interest lies elsewhere, and needs documents."""
    return {} if draw.chance(0.6) else filter(draw, 1)


def condition(draw, value):
    """Return what stands under a field: a value, a pattern, or operators."""
    if draw.chance(0.2):
        return _pattern(draw) if isinstance(value, str) and draw.chance(0.5) else draw.like(value)
    return operators(draw, value)


def operators(draw, value):
    fitting = [name for name, (kind, _) in OPERATORS.items() if isinstance(value, kind)]
    found = {}
    for _ in range(1 if draw.chance(0.8) else 2):
        name = draw.pick(fitting if draw.chance(0.9) else list(OPERATORS))
        found[name] = draw.spoil(OPERATORS[name][1](draw, value))
    if "$regex" in found and draw.chance(0.5):
        found["$options"] = draw.spoil(draw.pick(values.PATTERN_OPTIONS))
    return found


def element_filter(draw, array, depth=1):
    """Return a filter for one element of an array, as `$elemMatch` and `$pull` take."""
    element = draw.pick(array) if isinstance(array, list) and array else draw.value()
    inside = list(places(element))
    if not inside or draw.chance(0.25):
        return {} if draw.chance(0.05) else operators(draw, element)
    if depth and draw.chance(0.15):
        return {_connective(draw): draw.several(lambda: element_filter(draw, array, depth - 1))}
    return {
        draw.blur(parts) or str(parts[0]): condition(draw, value)
        for parts, value in draw.several(lambda: draw.pick(inside), 1, 2)
    }


def on_element(draw, path, array, place):
    """Return a filter that picks out a place in an array, for the positional `$`."""
    parts, value = place
    tested = f"{path}.{draw.blur(parts)}".rstrip(".")
    found = draw.pick(
        [
            {path: {"$elemMatch": element_filter(draw, array)}},
            {tested: condition(draw, value)},
            {tested: {draw.pick(["$eq", "$gte", "$lte"]): value}},
            {tested: value},
        ]
    )
    if draw.chance(0.15):
        found |= filter(draw, 0)
    # MongoDB may simplify an `$or`, a `$nor` or a `$not` into something that gives a position.
    return {tested: value} if b'"$not"' in dumps(found) else found


def _clause(draw, depth):
    if depth and draw.chance(0.2):
        return _connective(draw), draw.several(lambda: filter(draw, depth - 1))
    parts, value = draw.place(draw.pick([object, object, list, str]))
    return draw.blur(parts), condition(draw, value)


def _connective(draw):
    return draw.pick(["$and", "$or", "$or", "$nor"])


def _like(draw, value):
    return draw.like(value)


def _candidates(draw, value):
    return draw.several(lambda: _pattern(draw) if draw.chance(0.1) else draw.like(value), 0, 4)


def _all(draw, value):
    if draw.chance(0.25):
        return draw.several(lambda: {"$elemMatch": element_filter(draw, value)}, 1, 2)
    return _candidates(draw, value)


def _pattern(draw):
    return Regex(draw.pick(values.PATTERNS), draw.pick(values.PATTERN_OPTIONS))


def _regex(draw, _):
    return _pattern(draw) if draw.chance(0.2) else draw.pick(values.PATTERNS)


def _not(draw, value):
    return _pattern(draw) if draw.chance(0.15) else operators(draw, value)


def _exists(draw, _):
    return draw.scalar() if draw.chance(0.2) else draw.chance(0.6)


def _type(draw, _):
    def one():
        name = draw.pick(
            ["array", "object", "int", "null"] if draw.chance(0.3) else [*values.TYPES]
        )
        return draw.pick([name, name, values.TYPES[name], float(values.TYPES[name]), "number"])

    return draw.several(one, 0, 4) if draw.chance(0.3) else one()


def _size(draw, value):
    return len(value) if isinstance(value, list) and draw.chance(0.7) else draw.number()


def _mod(draw, _):
    return draw.pick([[2, 0], [2, 1], [3, -1], [draw.number(), 0], [draw.number(), draw.number()]])


def _bits(draw, _):
    positions = draw.several(lambda: draw.pick([0, 0, 1, 2.0, Int64(7), 15, 31, 63, 64, 200]), 0)
    return draw.pick(
        [positions, positions, [draw.number()], draw.number(), draw.pick(values.BINARIES)]
    )


#: For each operator, the kind of value that it is meant for, and the maker of its operand.
OPERATORS = {
    **dict.fromkeys(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"], (object, _like)),
    "$in": (object, _candidates),
    "$nin": (object, _candidates),
    "$not": (object, _not),
    "$exists": (object, _exists),
    "$type": (object, _type),
    "$all": (list, _all),
    "$elemMatch": (list, element_filter),
    "$size": (list, _size),
    "$regex": (str | Regex, _regex),
    "$mod": (values.NUMBER, _mod),
    **dict.fromkeys(
        ["$bitsAllSet", "$bitsAnySet", "$bitsAllClear", "$bitsAnyClear"],
        (values.NUMBER | bytes, _bits),
    ),
}
