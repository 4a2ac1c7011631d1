"""Compiling a filter into a predicate that tests many rows of a typed collection at once.

Each path of a row has one type. So a leaf of the filter has one constant result for the rows that
lack its path. For the other rows it has either a constant result or a predicate over the path's
column. The constants come from the matcher's own tests, so the rules for null and for mixed types
are written once. An array with little room is tested as a column for each of its items.

Some leaves, such as a comparison with a whole object, cannot be compiled to a predicate. Such a
leaf is replaced by whichever constant lets more rows through: true, or false under a Not. The
predicate is then not exact, and the matcher must check the rows that pass.
"""

from dataclasses import dataclass
from typing import Any, Protocol

from native.kernels import Predicate
from schemas.fields import MAX_SYMBOL_BYTES
from schemas.values import INT32
from storage.budget import check
from storage.codec.layout import Layout
from storage.query.columnar import predicates
from storage.query.columnar.columns import Column, Slots, find_column, find_slots
from storage.query.columnar.domains import DOMAINS, Floor
from storage.query.filter.matcher import ValueTest, value_test
from storage.query.filter.nodes import (
    And,
    Bits,
    Compare,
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
)
from storage.query.paths import MISSING

_MAX_SLOTS = 64


class SymbolSource(Protocol):
    """A collection's symbols, as of the snapshot being scanned."""

    def symbol_number(self, text: str, /) -> int | None: ...

    def symbol_text(self, number: int, /) -> str: ...


@dataclass(frozen=True, slots=True)
class Vectorised:
    #: The predicate selects the matching rows, and never selects a free row.
    predicate: Predicate
    #: `exact` is False when rows that do not match may pass, so the matcher must check each one.
    exact: bool


def vectorise(filter: Filter, layout: Layout, symbols: SymbolSource) -> Vectorised:
    """Compile a filter. The result caches symbols, so it is valid for only one snapshot."""
    compiler = _Compiler(layout, symbols)
    matches = compiler.compile(filter, assume=True)
    return Vectorised(Predicate.all_of([matches, predicates.IN_USE]), compiler.exact)


class _Compiler:
    def __init__(self, layout: Layout, symbols: SymbolSource) -> None:
        self._layout = layout
        self._symbols = symbols
        self.exact = True

    def compile(self, filter: Filter, assume: bool) -> Predicate:
        """Return a filter's predicate. A leaf that cannot be compiled is replaced by `assume`."""
        check()
        if isinstance(filter, Not):
            return ~self.compile(filter.child, not assume)
        if isinstance(filter, And | Or):
            children = [self.compile(child, assume) for child in filter.children]
            if isinstance(filter, Or):
                return Predicate.any_of(children)
            return Predicate.all_of(children)
        if isinstance(filter, Expr) or getattr(filter, "collation", None):
            return self._assumed(assume)
        if (column := find_column(self._layout, filter.path)) is None:
            slots = find_slots(self._layout, filter.path, _MAX_SLOTS)
            return (slots and self._in_array(filter, slots)) or self._assumed(assume)
        if isinstance(filter, GeoTest | Near):
            if column.kind != "point" or not assume:
                return self._assumed(assume)
            self.exact = False
            boxed = predicates.in_boxes(column, filter.region.bounds())
            return Predicate.all_of([predicates.present(column), boxed])
        test = value_test(filter)
        if column.kind == "missing":
            return Predicate.constant(test(MISSING))
        predicate = self._when_present(filter, column, test) or self._assumed(assume)
        return self._or_absent(predicate, column, test(MISSING))

    def _in_array(self, leaf: Leaf, slots: Slots) -> Predicate | None:
        """Test each item of an array, and then the array as a whole."""
        operands = leaf.values if isinstance(leaf, In) else [getattr(leaf, "value", None)]
        if isinstance(leaf, ElemMatch | GeoTest | Near) or list in map(type, operands):
            return None
        test, length = value_test(leaf), slots.length
        if isinstance(leaf, Size):
            whole = predicates.compare(length, "$eq", Floor((leaf.size,), True))
        else:
            whole = Predicate.constant(test([]))
        passes = [whole]
        for place, column in enumerate(slots.items):
            if (item := self._when_present(leaf, column, test)) is None:
                return None
            is_used = predicates.compare(length, "$gt", Floor((place,), True))
            passes.append(Predicate.all_of([is_used, item]))
        return self._or_absent(Predicate.any_of(passes), length, test(MISSING))

    def _or_absent(self, predicate: Predicate, column: Column, answer: bool) -> Predicate:
        size = self._layout.size
        # An absent field is stored as zeros. If the predicate already gives the right result for
        # zeros, the field's presence bit need not be read.
        if column.bit is None or predicate.test(bytes(size), size) == [answer]:
            return predicate
        if answer:
            return Predicate.any_of([predicate, ~predicates.present(column)])
        return Predicate.all_of([predicate, predicates.present(column)])

    def _when_present(self, leaf: Leaf, column: Column, test: ValueTest) -> Predicate | None:
        domain = DOMAINS[column.kind]
        match leaf:
            case HasType(_, names) if column.kind == "integer":
                return self._integer_type(column, names)
            case Matches() if column.kind == "symbol":
                return self._by_symbol(column, test)
            case Matches() if isinstance(domain.sample, str):
                return None
            case Mod(_, divisor, remainder) if column.kind == "integer":
                return Predicate.remainder(column.words[0], divisor, remainder)
            case Bits(_, relation, masks) if column.kind == "integer":
                return predicates.bits(column, relation, masks)
            case Mod() | Bits() if column.kind == "float64":
                return None
            case NetworkTest(_, op, network):
                return predicates.related(column, op, network)
            case In(_, operands):
                return self._among(column, list(filter(domain.varies_with, operands)))
            case Compare(_, op, operand):
                if not domain.varies_with(operand):
                    return Predicate.constant(test(domain.sample))
                if op == "$eq":
                    return self._among(column, [operand])
                if column.kind == "symbol":
                    return self._by_symbol(column, test)
                floor = domain.floor(column, operand)
                return None if floor is None else predicates.compare(column, op, floor)
            case GeoTest() | Near():
                return None
            case Exists() | HasType() | Matches() | Mod() | Bits() | Size() | ElemMatch():
                return Predicate.constant(test(domain.sample))

    def _integer_type(self, column: Column, names: frozenset[str]) -> Predicate:
        """Compile `$type` for an integer column, where the value's size decides int or long."""
        if ("int" in names) == ("long" in names):
            return Predicate.constant("int" in names)
        above = predicates.compare(column, "$gt", Floor((INT32[-1],), True))
        below = predicates.compare(column, "$lt", Floor((INT32[0],), True))
        is_long = Predicate.any_of([above, below])
        return is_long if "long" in names else ~is_long

    def _among(self, column: Column, operands: list[Any]) -> Predicate | None:
        values: set[tuple[Any, ...]] = set()
        for operand in operands:
            check()
            if column.kind == "symbol":
                storable = len(operand.encode()) <= MAX_SYMBOL_BYTES
                if storable and (number := self._symbols.symbol_number(operand)) is not None:
                    values.add((number,))
            elif (floor := DOMAINS[column.kind].floor(column, operand)) is None:
                return None
            elif floor.equal:
                values.add(floor.words)
        return predicates.among(column, values)

    def _assumed(self, answer: bool) -> Predicate:
        self.exact = False
        return Predicate.constant(answer)

    def _by_symbol(self, column: Column, test: ValueTest) -> Predicate:
        """Apply any test to a symbol's text, once for each distinct symbol that the scan meets."""
        text_of = self._symbols.symbol_text

        def passes(number: int) -> bool:
            check()
            return test(text_of(number))

        return Predicate.symbol(column.words[0], passes)
