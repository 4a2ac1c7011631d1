"""Compiling a filter into a `Matcher`, the kernel that tests documents against it.

A matcher reads stored bytes in place, and can also be called with a decoded value. It calls back into
Python only for `$expr` and for tests of places.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias, assert_never

from bson import Regex

from native.kernels import Matcher
from storage.budget import check
from storage.query.collation import Collation, current, keyer
from storage.query.expressions import is_true
from storage.query.filter.nodes import (
    And,
    BitRelation,
    Bits,
    Compare,
    Comparison,
    ElemMatch,
    Exists,
    Expr,
    Filter,
    GeoTest,
    HasType,
    In,
    Leaf,
    Matches,
    Mod,
    Near,
    NetworkTest,
    Not,
    Or,
    Size,
    paths_of,
)
from storage.query.filter.parser import is_condition, parse_filter
from storage.query.geo.geometry import Geometry, read_stored
from storage.query.paths import MISSING, top_names
from storage.query.types import TYPE_BYTES

ValueTest: TypeAlias = Callable[[Any], bool]
#: `native/kernels.pyi` describes the plan of a matcher.
_Plan: TypeAlias = tuple[Any, ...]

#: For each bit operator: whether it asks for set bits rather than clear ones, and whether it asks
#: for all of them rather than any.
BIT_RELATIONS: dict[BitRelation, tuple[bool, bool]] = {
    "$bitsAllSet": (True, True),
    "$bitsAnySet": (True, False),
    "$bitsAllClear": (False, True),
    "$bitsAnyClear": (False, False),
}
#: Whether each comparison accepts a value that is below, equal to and above its operand.
_ACCEPTS: dict[Comparison, tuple[bool, bool, bool]] = {
    "$lt": (True, False, False),
    "$lte": (True, True, False),
    "$eq": (False, True, False),
    "$gte": (False, True, True),
    "$gt": (False, False, True),
}


def compile_filter(filter: Filter) -> Matcher:
    return Matcher(_plan(filter, False), top_names(paths_of(filter)), MISSING, check)


def element_test(condition: Any, cast: Callable[[Any], Any] | None = None) -> ValueTest:
    """Compile a `$pull` condition into a test of one array element."""
    if type(condition) is Regex or is_condition(condition):
        # Unlike in `$elemMatch`, an element that is an array also has its own elements tested.
        as_field = compile_filter(parse_filter({"": condition}, {"": cast} if cast else {}))
        return lambda element: as_field({"": element})
    if cast and (value := cast(condition)) is not condition:
        return value_test(Compare("", "$eq", value, current()))
    if isinstance(condition, dict):
        matches = compile_filter(parse_filter(condition))
        return lambda element: isinstance(element, dict) and matches(element)
    return value_test(Compare("", "$eq", condition, current()))


def member_test(leaf: ElemMatch) -> ValueTest:
    """Return the test that an `$elemMatch` applies to each element."""
    of_array = value_test(leaf)
    return lambda element: of_array([element])


def value_test(leaf: Leaf) -> ValueTest:
    """Return a leaf's test of one value, which may be MISSING. An array is taken as a whole."""
    return Matcher(_plan(leaf, True), None, MISSING, check)


def _plan(filter: Filter, on_value: bool) -> _Plan:
    """With `on_value`, the leaves test the subject itself, and not the values at their paths."""
    if isinstance(filter, And | Or):
        check()
        children = [_plan(child, on_value) for child in filter.children]
        return "all" if isinstance(filter, And) else "any", children
    if isinstance(filter, Not):
        return "not", _plan(filter.child, on_value)
    if isinstance(filter, Expr):
        return "callback", (lambda it: is_true(filter.evaluate(it)), top_names(filter.paths)), None
    return *_test(filter), None if on_value else filter.path


def _test(leaf: Leaf) -> tuple[str, Any]:
    match leaf:
        case Compare(_, op, operand, collation):
            return "compare", (_ACCEPTS[op], operand, collation and collation.kernel)
        case In(_, operands, collation):
            return "among", (
                map(partial(_checked_key, collation), operands),
                collation and collation.kernel,
            )
        case Exists():
            return "exists", None
        case HasType(_, names):
            return "type", bytes(TYPE_BYTES[name] for name in names)
        case Matches(_, pattern):
            return "pattern", pattern.kernel
        case Mod(_, divisor, remainder):
            return "remainder", (divisor, remainder)
        case Bits(_, relation, masks):
            return "bits", (*BIT_RELATIONS[relation], _mask_bytes(masks))
        case Size(_, size):
            return "size", size
        case NetworkTest(_, how, network):
            return "network", (network, how != "$within", how != "$contains")
        case ElemMatch(_, child, on_values):
            return "element", (_plan(child, on_values), on_values)
        case GeoTest(_, region):
            return _of_geometry(region.matches)
        case Near():
            return _of_geometry(lambda it: leaf.distance_to(it) < math.inf)
    assert_never(leaf)


def _of_geometry(test: Callable[[Geometry], bool]) -> tuple[str, Any]:
    return "callback", (lambda value: (it := read_stored(value)) is not None and test(it), None)


def _checked_key(collation: Collation | None, operand: Any) -> bytes:
    check()
    return keyer(collation)(operand)


def _mask_bytes(masks: tuple[tuple[int, int], ...]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    for shift, mask in masks:
        check()
        shifted = mask << shift % 8
        data = shifted.to_bytes((shifted.bit_length() + 7) // 8, "little")
        found += [each for each in enumerate(data, shift // 8) if each[1]]
    return found
