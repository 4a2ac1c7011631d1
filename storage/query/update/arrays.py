"""The operators on arrays. Each checks its operand, and returns its Change."""

from functools import partial
from typing import Any, TypeAlias

from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.ordering import invert
from storage.budget import check, paced, paced_sort
from storage.query.arithmetic import to_long
from storage.query.collation import collated_key
from storage.query.filter.matcher import ValueTest, element_test
from storage.query.paths import MISSING, Parts, split
from storage.query.update.context import Cast, Change, Run, UpdateError, refusing_filters
from storage.query.update.slots import Blocked, child

#: Paths within an element, each with its direction. The empty path is the element itself.
_Order: TypeAlias = list[tuple[Parts, int]]

_PUSH_CLAUSES = ("$each", "$position", "$sort", "$slice")


def push(operand: Any, cast: Cast) -> Change:
    clauses = operand if isinstance(operand, dict) and "$each" in operand else {"$each": [operand]}
    for name in clauses:
        if name not in _PUSH_CLAUSES:
            raise UpdateError.expected(f"one of {', '.join(_PUSH_CLAUSES)}", name)
    elements = _cast(_each(clauses), cast)
    position, keep = _integer(clauses, "$position"), _integer(clauses, "$slice")
    order = _order(clauses["$sort"]) if "$sort" in clauses else None

    def change(value: Any, run: Run) -> list[Any]:
        array = [] if value is MISSING else _array(value)
        at = len(array) if position is None else position
        if (
            order
            or at < len(array)
            or (keep is not None and len(array) + len(elements) > abs(keep))
        ):
            array = array.copy()
        array[at:at] = run.copy(elements)
        if order:
            array[:] = paced_sort(array, partial(_sort_key, order))
        if keep is None or len(array) <= abs(keep):
            return array
        return array[keep:] if keep < 0 else array[:keep]

    return change


def add_to_set(operand: Any, cast: Cast) -> Change:
    elements = [operand]
    if isinstance(operand, dict) and next(iter(operand), None) == "$each":
        if len(operand) > 1:
            raise UpdateError.expected("$each alone", operand)
        elements = _each(operand, Mongo.TypeMismatch)
    distinct: dict[bytes, Any] = {}
    for element in _cast(elements, cast):
        distinct.setdefault(_key(element), element)

    def change(value: Any, run: Run) -> list[Any]:
        array = [] if value is MISSING else _array(value)
        present = set(map(_key, array))
        array += run.copy([element for key, element in distinct.items() if key not in present])
        return array

    return change


def pop(operand: Any, cast: Cast) -> Change:
    kept = (
        slice(-1)
        if _direction(operand, "1 (the last) or -1 (the first)", Mongo.FailedToParse) > 0
        else slice(1, None)
    )
    return lambda value, run: value if value is MISSING else _array(value, Mongo.TypeMismatch)[kept]


def pull(operand: Any, cast: Cast) -> Change:
    with refusing_filters():
        return _without(element_test(operand, cast))


def pull_all(operand: Any, cast: Cast) -> Change:
    keys = set(map(_key, _cast(_array(operand), cast)))
    return _without(lambda element: collated_key(element) in keys)


def _without(unwanted: ValueTest) -> Change:
    def change(value: Any, run: Run) -> Any:
        if value is MISSING:
            return value
        kept = []
        for element in _array(value):
            check()
            if not unwanted(element):
                kept.append(element)
        return kept

    return change


def _cast(elements: list[Any], cast: Cast) -> list[Any]:
    return list(map(cast, paced(elements))) if cast else elements


def _array(value: Any, number: int = Mongo.BadValue) -> list[Any]:
    if type(value) is not list:
        raise UpdateError.expected("an array", value, number)
    return value


def _each(clauses: dict[str, Any], number: int = Mongo.BadValue) -> list[Any]:
    if type(elements := clauses["$each"]) is not list:
        raise UpdateError.expected("an array for $each", elements, number)
    return elements


def _integer(clauses: dict[str, Any], name: str) -> int | None:
    if name not in clauses:
        return None
    if (integer := to_long(clauses[name])) is None:
        raise UpdateError.expected(f"an integer for {name}", clauses[name])
    return integer


def _direction(operand: Any, wanted: str, number: int = Mongo.BadValue) -> int:
    direction = to_long(operand)
    if direction is None or abs(direction) != 1:
        raise UpdateError.expected(wanted, operand, number)
    return direction


def _order(operand: Any) -> _Order:
    if not isinstance(operand, dict) or not operand:
        return [((), _direction(operand, '1, -1 or an object such as {"a": 1} for $sort'))]
    order = []
    for path, direction in operand.items():
        if "" in (parts := split(path)):
            raise UpdateError.expected("a field path in $sort", path)
        order.append((parts, _direction(direction, f"1 or -1 for {show(path)} in $sort")))
    return order


def _sort_key(order: _Order, element: Any) -> bytes:
    """Return an element's key for the `$sort` of a `$push`.

    Unlike a query's sort, this compares an array as a whole, and enters one only by position.
    """
    keys = []
    for parts, direction in order:
        value = element if isinstance(element, dict) or not parts else None
        for part in parts:
            value = child(value, part)
        key = _key(None if value is MISSING or type(value) is Blocked else value)
        keys.append(key if direction > 0 else invert(key))
    return b"".join(keys)


def _key(value: Any) -> bytes:
    check()
    return collated_key(value)
