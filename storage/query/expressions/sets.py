"""The expression operators that treat arrays as sets."""

import math
from typing import Any, TypeAlias

from storage.budget import paced, paced_sort
from storage.query.arguments import Argument, array
from storage.query.expressions.compiler import Compiler, Evaluate
from storage.query.expressions.declarations import call, function, syntax
from storage.query.expressions.values import bounded, is_true, key_of, limit_length

#: The first of the values that have each key.
_Set: TypeAlias = dict[bytes, Any]


def _set(argument: Argument) -> Argument:
    return argument.then(_as_set)


def _as_set(values: list[Any]) -> _Set:
    found: _Set = {}
    for value in paced(values):
        found.setdefault(key_of(value), value)
    return found


function("$allElementsTrue", array(17040).strict)(lambda values: all(map(is_true, paced(values))))
function("$anyElementTrue", array(17041).strict)(lambda values: any(map(is_true, paced(values))))


@syntax("$setIsSubset", "$setEquals")
def _relation(compiler: Compiler, name: str, operand: Any) -> Evaluate:
    """MongoDB checks a constant apart from the rest, and has another number for it."""
    is_subset = name == "$setIsSubset"
    given = compiler.arguments(operand, 2, 2 if is_subset else math.inf, 0 if is_subset else 17045)
    numbers = [5887502 if _is_plain(raw) else 17044 for raw in operand]
    if is_subset:
        numbers = [17310 if _is_plain(operand[1]) and not _is_plain(operand[0]) else 17046, 17042]

    def relate(first: _Set, *others: _Set) -> bool:
        return all(
            first.keys() <= it.keys() if is_subset else first.keys() == it.keys() for it in others
        )

    return call(name, relate, given, [_set(array(number).strict) for number in numbers])


@function("$setUnion", more=_set(array(17043)), in_turn=True)
def _union(*sets: _Set) -> list[Any]:
    found: _Set = {}
    for each in reversed(sets):
        found |= each
        limit_length(len(found))
    return bounded([found[key] for key in paced_sort(found)])


@function("$setIntersection", more=_set(array(17047)), in_turn=True)
def _intersection(*sets: _Set) -> list[Any]:
    *others, last = sets or [{}]
    common = [key for key in paced(last) if all(key in other for other in others)]
    return [last[key] for key in paced_sort(common)]


@function("$setDifference", _set(array(17048)), _set(array(17049)))
def _difference(left: _Set, right: _Set) -> list[Any]:
    return [value for key, value in paced(left.items()) if key not in right]


def _is_plain(raw: Any) -> bool:
    return not (isinstance(raw, str) and raw.startswith("$"))
