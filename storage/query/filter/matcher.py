"""Compiling a filter into a function that tests one document.

The function is a tree of closures, so a user's text never becomes source code. A leaf has two
parts: a traversal of the document, which depends only on the path, and a test of one value, which
depends only on the operand. Tests compare order keys, unless Python's own comparison is known to
give the same answer.

Compiled filters are not cached. A leaf compiles in under a microsecond, so there is little to save,
and computing a cache key would be one more traversal of the same tree.
"""

import math
import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial, reduce
from itertools import repeat
from typing import Any, TypeAlias, assert_never

from bson import Decimal128, Int64, Regex

from native.kernels import Network
from schemas.extjson import regex_options
from schemas.networks import read_network
from schemas.ordering import ARRAY, MAX_KEY, MIN_KEY, NAN, NULL, OBJECT, order_key
from schemas.values import Cidr, CidrText, Document, VersionText
from storage.budget import check
from storage.query.expressions import is_true
from storage.query.filter.nodes import (
    And,
    ArrayLeaf,
    BitRelation,
    Bits,
    Compare,
    Comparison,
    ElemMatch,
    Exists,
    Expr,
    Filter,
    GeoWithin,
    HasType,
    In,
    Leaf,
    Matches,
    Mod,
    Near,
    NetworkRelation,
    NetworkTest,
    Not,
    Or,
    Size,
)
from storage.query.filter.parser import is_condition, parse_filter
from storage.query.geo.sphere import read_place
from storage.query.numbers import truncated, whole
from storage.query.paths import MISSING, descend, reach, split
from storage.query.patterns import Pattern
from storage.query.types import type_name

Matcher: TypeAlias = Callable[[Document], bool]
ValueTest: TypeAlias = Callable[[Any], bool]

COMPARISONS: dict[Comparison, Callable[[Any, Any], Any]] = {
    "$eq": operator.eq,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}
#: For each bit operator: whether it asks for set bits rather than clear ones, and whether it asks
#: for all of them rather than any.
BIT_RELATIONS: dict[BitRelation, tuple[bool, bool]] = {
    "$bitsAllSet": (True, True),
    "$bitsAnySet": (True, False),
    "$bitsAllClear": (False, True),
    "$bitsAnyClear": (False, False),
}

#: An And or Or with more children than this checks the time budget for every document.
_WIDE = 16
_NUMBERS = frozenset({int, float, Int64})
_STRINGS = frozenset({str})
#: For each operand type: the types that Python compares with it exactly as MongoDB does, and the
#: other types that MongoDB compares with it, which must be compared by order key.
_NATIVE: dict[type, tuple[frozenset[type], frozenset[type]]] = {
    **dict.fromkeys(_NUMBERS, (_NUMBERS, frozenset({Decimal128}))),
    str: (_STRINGS, frozenset({CidrText, VersionText})),
    bool: (frozenset({bool}), frozenset()),
}


def compile_filter(filter: Filter) -> Matcher:
    return _compile(filter, _at)


def compile_batch(filter: Filter) -> Callable[[list[Document]], Iterable[bool]]:
    """Return a function that tests a list of documents.

    If the filter has only simple comparisons of top-level fields, each comparison is applied to all
    the documents' values in one pass.
    """
    clauses = filter.children if isinstance(filter, And) else (filter,)
    plain = [
        c for c in clauses if isinstance(c, Compare) and "." not in c.path and _is_native(c.value)
    ]
    each = partial(map, compile_filter(filter))
    if not 0 < len(plain) == len(clauses) <= _WIDE:
        return each

    def test(documents: list[Document]) -> Iterable[bool]:
        masks = []
        for leaf in plain:
            column = list(map(dict.get, documents, repeat(leaf.path)))
            if not _NATIVE[type(leaf.value)][0].issuperset(map(type, column)):
                return each(documents)
            masks.append(map(COMPARISONS[leaf.op], column, repeat(leaf.value)))
        return reduce(partial(map, operator.and_), masks)

    return test


def element_test(condition: Any) -> ValueTest:
    """Compile a `$pull` condition into a test of one array element."""
    if type(condition) is Regex or is_condition(condition):
        # Unlike in `$elemMatch`, an element that is an array also has its own elements tested.
        as_field = compile_filter(parse_filter({"": condition}))
        return lambda element: as_field({"": element})
    if isinstance(condition, dict):
        matches = compile_filter(parse_filter(condition))
        return lambda element: isinstance(element, dict) and matches(element)
    return _compare("$eq", condition)


def member_test(leaf: ElemMatch) -> ValueTest:
    """Return the test that an `$elemMatch` applies to each element."""
    if leaf.on_values:
        return _compile(leaf.child, value_test)
    matches = compile_filter(leaf.child)

    def test(element: Any) -> bool:
        # MongoDB treats a nested array as an object whose field names are its positions.
        if type(element) is list:
            return matches({str(position): value for position, value in enumerate(element)})
        return isinstance(element, dict) and matches(element)

    return test


def value_test(leaf: Leaf) -> ValueTest:
    """Return a leaf's test of one value, which may be MISSING. An array is taken as a whole."""
    if isinstance(leaf, Compare):
        return _compare(leaf.op, leaf.value)
    if isinstance(leaf, In):
        return _among(leaf.values)
    if isinstance(leaf, Exists):
        return lambda value: value is not MISSING
    if isinstance(leaf, HasType):
        return lambda value: type_name(value) in leaf.names
    if isinstance(leaf, Matches):
        return _matching(leaf.pattern)
    if isinstance(leaf, Mod):
        return _modulo(abs(leaf.divisor), leaf.remainder)
    if isinstance(leaf, Bits):
        return _bits(leaf.op, leaf.masks)
    if isinstance(leaf, Size):
        return lambda value: type(value) is list and len(value) == leaf.size
    if isinstance(leaf, NetworkTest):
        return _related(leaf.op, leaf.network)
    if isinstance(leaf, ElemMatch):
        return _some(member_test(leaf))
    if isinstance(leaf, GeoWithin):
        return lambda value: (
            (place := read_place(value)) is not None and leaf.region.contains(place)
        )
    if isinstance(leaf, Near):
        alone = replace(leaf, path="")
        return lambda value: alone.distance({"": [value]}) < math.inf
    assert_never(leaf)


def _compile(filter: Filter, compile_leaf: Callable[[Leaf], ValueTest]) -> ValueTest:
    if isinstance(filter, And):
        return _all([_compile(child, compile_leaf) for child in filter.children])
    if isinstance(filter, Or):
        return _any([_compile(child, compile_leaf) for child in filter.children])
    if isinstance(filter, Not):
        child = _compile(filter.child, compile_leaf)
        return lambda subject: not child(subject)
    if isinstance(filter, Expr):
        return lambda document: is_true(filter.evaluate(document))
    return compile_leaf(filter)


def _all(children: list[Matcher]) -> Matcher:
    wide = len(children) > _WIDE

    def matches(document: Document) -> bool:
        if wide:
            check()
        for child in children:  # noqa: SIM110 (a generator would double the cost)
            if not child(document):
                return False
        return True

    return matches


def _any(children: list[Matcher]) -> Matcher:
    wide = len(children) > _WIDE

    def matches(document: Document) -> bool:
        if wide:
            check()
        for child in children:  # noqa: SIM110
            if child(document):
                return True
        return False

    return matches


def _at(leaf: Leaf) -> Matcher:
    path, test, opened = leaf.path, value_test(leaf), not isinstance(leaf, ArrayLeaf)
    if "." not in path:

        def matches_field(document: Document) -> bool:
            value = document.get(path, MISSING)
            if type(value) is list and opened:
                return any(map(test, value)) or test(value)
            return test(value)

        return matches_field

    parts = split(path)

    def matches_path(document: Document) -> bool:
        value, _ = descend(document, parts)
        if type(value) is list:
            return any(map(test, reach(document, parts, opened)))
        return test(value)

    return matches_path


def _some(member: ValueTest) -> ValueTest:
    def test(value: Any) -> bool:
        if type(value) is not list:
            return False
        check()
        return any(map(member, value))

    return test


def _is_native(operand: Any) -> bool:
    return type(operand) in _NATIVE and operand == operand


def _compare(op: Comparison, operand: Any) -> ValueTest:
    if not _is_native(operand):
        return _compare_keys(op, order_key(operand))
    compare: Callable[[Any, Any], bool] = COMPARISONS[op]
    native, keyed = _NATIVE[type(operand)]

    def test(value: Any) -> bool:
        if type(value) in native:
            return compare(value, operand)
        return type(value) in keyed and _compare_keys(op, order_key(operand))(value)

    return test


def _compare_keys(op: Comparison, operand: bytes) -> ValueTest:
    compare: Callable[[bytes, bytes], bool] = COMPARISONS[op]
    if operand in (MIN_KEY, MAX_KEY):  # MinKey and MaxKey compare with every type.
        return lambda value: compare(_key(value, nested=False), operand)
    if operand in (NULL, NAN):  # Null and NaN are neither above nor below any value.
        inclusive = compare(operand, operand)
        return lambda value: inclusive and _key(value, nested=False) == operand
    nested = operand.startswith((OBJECT, ARRAY))

    def test(value: Any) -> bool:
        key = _key(value, nested)
        return key[0] == operand[0] and key != NAN and compare(key, operand)

    return test


def _among(operands: tuple[Any, ...]) -> ValueTest:
    keys = set()
    for operand in operands:
        check()
        keys.add(order_key(operand))
    nested = any(isinstance(operand, dict | list) for operand in operands)
    awkward = NAN in keys or Decimal128 in map(type, operands)
    native = _STRINGS if awkward else _STRINGS | _NUMBERS
    plain = {operand for operand in operands if type(operand) in native}
    return lambda value: value in plain if type(value) in native else _key(value, nested) in keys


def _key(value: Any, nested: bool) -> bytes:
    """Return a value's order key. Unless `nested`, an object or array gives only its type tag."""
    if value is MISSING:
        return NULL
    if not nested and isinstance(value, dict | list):
        return ARRAY if type(value) is list else OBJECT
    return order_key(value)


def _matching(pattern: Pattern) -> ValueTest:
    search, itself = pattern.search, (pattern.source, pattern.options)

    def test(value: Any) -> bool:
        if isinstance(value, str):
            return search(value)
        return type(value) is Regex and (value.pattern, regex_options(value)) == itself

    return test


def _modulo(divisor: int, remainder: int) -> ValueTest:
    def test(value: Any) -> bool:
        if (number := truncated(value)) is None:
            return False
        # As in C, a remainder has the sign of the dividend.
        return remainder == (number % divisor if number >= 0 else -(-number % divisor))

    return test


def _bits(op: BitRelation, masks: tuple[tuple[int, int], ...]) -> ValueTest:
    wants_set, wants_all = BIT_RELATIONS[op]

    def test(value: Any) -> bool:
        number = int.from_bytes(value, "little") if isinstance(value, bytes) else whole(value)
        if number is None:
            return False
        # "All bits are set" means "no bit is clear", so every operator is a search for one bit.
        sought = number if wants_set != wants_all else ~number
        for shift, mask in masks:
            check()
            if sought >> shift & mask:
                return not wants_all
        return wants_all

    return test


def _related(op: NetworkRelation, operand: Network) -> ValueTest:
    def test(value: Any) -> bool:
        if type(value) not in (Cidr, CidrText):
            return False
        network = read_network(value)
        return (op != "$within" and network.contains(operand)) or (
            op != "$contains" and operand.contains(network)
        )

    return test
