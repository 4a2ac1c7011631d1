"""A filter as a function of many rows of a typed collection at once.

A row holds no arrays, and each of its paths has one type. So a leaf has one answer for the rows
that lack its path, and for the rest either one answer or a kernel over the path's column. The
fixed answers come from the matcher's own tests, so the rules for null and for mixed types are
written once.

A leaf with no kernel, such as a comparison with a whole object, is assumed to be whichever answer
lets more rows through: true, or false under a Not. The mask is then a superset of the answer.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from schemas.fields import MAX_SYMBOL_BYTES
from schemas.values import INT32
from storage.budget import check
from storage.codec.layout import Layout
from storage.query import kernels
from storage.query.columns import Column, find_column, revisions
from storage.query.domains import DOMAINS, Floor
from storage.query.geo.kernels import in_boxes
from storage.query.kernels import Kernel, SymbolSource
from storage.query.matcher import ValueTest, value_test
from storage.query.nodes import (
    And,
    Bits,
    Compare,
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
    NetworkTest,
    Not,
    Or,
    Size,
)
from storage.query.paths import MISSING

__all__ = ["SymbolSource", "Vectorised", "vectorise"]


@dataclass(frozen=True, slots=True)
class Vectorised:
    #: Takes whole rows joined, and says which match. A free row never does.
    mask: Kernel
    #: False when the mask is only a superset, whose rows the matcher must check.
    exact: bool


def vectorise(filter: Filter, layout: Layout, symbols: SymbolSource) -> Vectorised:
    """Compile a filter for one snapshot: the result remembers what it learns of the symbols."""
    compiler = _Compiler(layout, symbols)
    if filter == And(()):
        return Vectorised(compiler.live, exact=True)
    matches = compiler.compile(filter, assume=True)
    return Vectorised(kernels.all_of([compiler.live, matches]), compiler.exact)


class _Compiler:
    def __init__(self, layout: Layout, symbols: SymbolSource) -> None:
        self._layout = layout
        self._symbols = symbols
        revision = revisions(layout)
        self.live: Kernel = lambda rows: revision.read(rows).astype(np.bool_)
        self.exact = True

    def compile(self, filter: Filter, assume: bool) -> Kernel:
        """Return a filter's kernel, in which `assume` stands in for what cannot be known."""
        check()
        if isinstance(filter, Not):
            return kernels.negate(self.compile(filter.child, not assume))
        if isinstance(filter, And | Or):
            children = [self.compile(child, assume) for child in filter.children]
            if isinstance(filter, Or):
                return kernels.any_of(children)
            return kernels.all_of(children) if children else self._constant(True)
        if isinstance(filter, Expr) or (column := find_column(self._layout, filter.path)) is None:
            return self._assumed(assume)
        if isinstance(filter, GeoWithin | Near):
            if column.kind != "point" or not assume:
                return self._assumed(assume)
            self.exact = False
            return kernels.all_of(
                [column.present, partial(in_boxes, column, filter.region.bounds())]
            )
        test = value_test(filter)
        if column.kind == "missing":
            return self._constant(test(MISSING))
        kernel = self._when_present(filter, column, test) or self._assumed(assume)
        return self._or_absent(kernel, column, test(MISSING))

    def _or_absent(self, kernel: Kernel, column: Column, answer: bool) -> Kernel:
        # An absent field is zeros. If those get the right answer anyway, its bit need not be read.
        if column.presence is None or kernel(bytes(self._layout.size))[0] == answer:
            return kernel
        if answer:
            return kernels.any_of([kernel, kernels.negate(column.present)])
        return kernels.all_of([kernel, column.present])

    def _when_present(self, leaf: Leaf, column: Column, test: ValueTest) -> Kernel | None:
        domain = DOMAINS[column.kind]
        match leaf:
            case HasType(_, names) if column.kind == "integer":
                return self._integer_type(column, names)
            case Matches() if column.kind == "symbol":
                return kernels.by_symbol(column, test, self._symbols, self.live)
            case Matches() if isinstance(domain.sample, str):
                return None
            case Mod(_, divisor, remainder) if column.kind == "integer":
                return kernels.modulo(column, divisor, remainder)
            case Bits(_, relation, masks) if column.kind == "integer":
                return kernels.bits(column, relation, masks)
            case Mod() | Bits() if column.kind == "float64":
                return None
            case NetworkTest(_, op, network):
                return kernels.related(column, op, network)
            case In(_, operands):
                return self._among(column, list(filter(domain.varies_with, operands)))
            case Compare(_, op, operand):
                if not domain.varies_with(operand):
                    return self._constant(test(domain.sample))
                if op == "$eq":
                    return self._among(column, [operand])
                if column.kind == "symbol":
                    return kernels.by_symbol(column, test, self._symbols, self.live)
                floor = domain.floor(column, operand)
                return None if floor is None else kernels.compare(column, op, floor)
            case GeoWithin() | Near():
                return None
            case Exists() | HasType() | Matches() | Mod() | Bits() | Size() | ElemMatch():
                return self._constant(test(domain.sample))

    def _integer_type(self, column: Column, names: frozenset[str]) -> Kernel:
        """A returned integer is an int or a long by its value, whatever its field's width."""
        if ("int" in names) == ("long" in names):
            return self._constant("int" in names)
        above = kernels.compare(column, "$gt", Floor((INT32[-1],), True))
        below = kernels.compare(column, "$lt", Floor((INT32[0],), True))
        is_long = kernels.any_of([above, below])
        return is_long if "long" in names else kernels.negate(is_long)

    def _among(self, column: Column, operands: list[Any]) -> Kernel | None:
        values: set[tuple[Any, ...]] = set()
        for operand in operands:
            check()
            if column.kind == "symbol":
                storable = len(operand.encode()) <= MAX_SYMBOL_BYTES
                if storable and (number := self._symbols.number(operand)) is not None:
                    values.add((number,))
            elif (floor := DOMAINS[column.kind].floor(column, operand)) is None:
                return None
            elif floor.equal:
                values.add(floor.words)
        return kernels.among(column, values)

    def _assumed(self, answer: bool) -> Kernel:
        self.exact = False
        return self._constant(answer)

    def _constant(self, answer: bool) -> Kernel:
        return kernels.constant(answer, self._layout.size)
