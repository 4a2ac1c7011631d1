"""Cases that put every value against every other, since chance would miss some of the pairs."""

from itertools import product

from tests.compat.generators import values
from tests.compat.generators.cases import Case

NUMBERS = [*values.SMALL_NUMBERS, *values.EDGE_NUMBERS]
SCALARS = [*NUMBERS, *values.STRINGS, *values.OTHERS, b"\x80", None, True, False]


def comparisons():
    documents = _collection(SCALARS)
    for direction in (1, -1):
        yield Case(documents, "find", {"sort": {"a": direction}})
    yield Case(documents, "distinct", {"field": "a", "filter": {}})
    for value in SCALARS:
        conditions = [{"$eq": value}, {"$lt": value}, {"$gte": value}, {"$in": [value, "z"]}]
        conditions += [{"$mod": [value, 0]}, {"$bitsAllSet": value}, {"$bitsAnyClear": [value]}]
        yield from (Case(documents, "find", {"filter": {"a": each}}) for each in conditions)


def patterns():
    documents = _collection([*values.STRINGS, *values.OTHERS])
    for pattern, options in product(values.PATTERNS, sorted(set(values.PATTERN_OPTIONS))):
        yield Case(documents, "find", {"filter": {"a": {"$regex": pattern, "$options": options}}})


def arithmetic():
    """One overflow refuses a whole update, so the largest integers have a collection each."""
    large = [number for number in NUMBERS if isinstance(number, int) and abs(number) > 2**31]
    rest = [number for number in NUMBERS if not any(number is each for each in large)]
    for documents in map(_collection, [rest, *([number] for number in large)]):
        for operator, number in product(("$inc", "$mul"), NUMBERS):
            body = {"filter": {}, "update": {operator: {"a": number}}, "many": True}
            yield Case(documents, "update", body)


def _collection(stored):
    return [{"_id": id, "a": value} for id, value in enumerate(stored)]
