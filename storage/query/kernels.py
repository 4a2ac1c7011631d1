"""Tests of one column over many rows at once.

A kernel answers for an absent field as it does for a row of zeros, which may not be what the filter
means. The caller corrects that, and masks out the free rows.
"""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from schemas.networks import Network
from storage.budget import check
from storage.query.columns import Column, Mask, Word
from storage.query.domains import Floor, network_words
from storage.query.matcher import BIT_RELATIONS, COMPARISONS, ValueTest
from storage.query.nodes import BitRelation, Comparison, NetworkRelation

#: Takes whole rows joined, and returns a new mask that the caller may change.
Kernel: TypeAlias = Callable[[bytes], Mask]

#: Up to this many values, comparing with each is faster than a binary search.
_FEW = 4
_UNSEEN = 2
_SIGN_BIT = 63


class SymbolSource(Protocol):
    """A collection's symbols, as of the snapshot being scanned."""

    def number(self, text: str, /) -> int | None: ...

    def text(self, number: int, /) -> str: ...


def constant(answer: bool, row_size: int) -> Kernel:
    return lambda rows: np.full(len(rows) // row_size, answer)


def all_of(kernels: Sequence[Kernel]) -> Kernel:
    return _fold(np.logical_and, kernels)


def any_of(kernels: Sequence[Kernel]) -> Kernel:
    return _fold(np.logical_or, kernels)


def negate(kernel: Kernel) -> Kernel:
    return lambda rows: ~kernel(rows)


def compare(column: Column, op: Comparison, floor: Floor) -> Kernel:
    if not floor.equal:
        if op == "$eq":
            return constant(False, column.row_size)
        op = "$gt" if op in ("$gt", "$gte") else "$lte"
    *leading, last = zip(column.words, floor.words, strict=True)
    kernel = _compare_word(op, *last)
    for word, operand in reversed(leading):
        kernel = all_of([_compare_word("$eq", word, operand), kernel])
        if op != "$eq":
            beyond = _compare_word("$gt" if op in ("$gt", "$gte") else "$lt", word, operand)
            kernel = any_of([beyond, kernel])
    return kernel


def among(column: Column, values: set[tuple[Any, ...]]) -> Kernel:
    """Test for being one of `values`, each given as the column's words."""
    if not values:
        return constant(False, column.row_size)
    if len(values) <= _FEW:
        return any_of([compare(column, "$eq", Floor(words, True)) for words in values])
    by_word = zip(column.words, zip(*values, strict=True), strict=True)
    each_word = all_of([_among_word(word, operands) for word, operands in by_word])
    if len(column.words) == 1:
        return each_word

    def kernel(rows: bytes) -> Mask:
        mask = each_word(rows)
        # Each word of these rows is in some value, but perhaps not in the same one.
        likely = zip(*(array[mask].tolist() for array in column.values(rows)), strict=True)
        mask[mask] = [words in values for words in likely]
        return mask

    return kernel


def modulo(column: Column, divisor: int, remainder: int) -> Kernel:
    divisor = 1 if divisor == -1 else divisor  # The least integer over -1 would overflow.
    return lambda rows: np.fmod(column.words[0].read(rows), divisor, dtype=np.int64) == remainder


def bits(column: Column, op: BitRelation, masks: Sequence[tuple[int, int]]) -> Kernel:
    wants_set, wants_all = BIT_RELATIONS[op]
    wanted = 0
    for shift, mask in masks:
        check()
        shifted = mask << min(shift, _SIGN_BIT)
        # Every bit above the sign is a copy of it.
        wanted |= shifted % (1 << _SIGN_BIT) | bool(shifted >> _SIGN_BIT) << _SIGN_BIT

    def finds_one(rows: bytes) -> Mask:
        numbers = column.words[0].read(rows).astype(np.uint64)
        return np.asarray((numbers if wants_set != wants_all else ~numbers) & wanted, np.bool_)

    return negate(finds_one) if wants_all else finds_one


def related(column: Column, op: NetworkRelation, network: Network) -> Kernel:
    if op == "$contains":
        return _contains(column, network)
    first, last = (Floor(network_words(end), True) for end in (network, network.last))
    within = all_of([compare(column, "$gte", first), compare(column, "$lte", last)])
    return within if op == "$within" else any_of([within, _contains(column, network)])


def by_symbol(column: Column, test: ValueTest, symbols: SymbolSource, live: Kernel) -> Kernel:
    """Apply any test to a symbol's text, once for each distinct symbol that the scan meets."""
    answers = np.empty(0, np.uint8)

    def kernel(rows: bytes) -> Mask:
        nonlocal answers
        mask = live(rows) & column.present(rows)
        numbers = column.words[0].read(rows)[mask]
        if (highest := int(numbers.max(initial=0))) >= len(answers):
            answers = np.pad(answers, (0, highest + 1), constant_values=_UNSEEN)
        for number in set(numbers[answers[numbers] == _UNSEEN].tolist()):
            check()
            answers[number] = test(symbols.text(number))
        mask[mask] = answers[numbers]
        return mask

    return kernel


def _fold(combine: np.ufunc, kernels: Sequence[Kernel]) -> Kernel:
    first, *rest = kernels

    def kernel(rows: bytes) -> Mask:
        mask = first(rows)
        for other in rest:
            check()
            combine(mask, other(rows), mask)
        return mask

    return kernel if rest else first


def _compare_word(op: Comparison, word: Word, operand: Any) -> Kernel:
    holds: Callable[[NDArray[Any], Any], Mask] = COMPARISONS[op]
    return lambda rows: holds(word.read(rows), operand)


def _among_word(word: Word, operands: Sequence[Any]) -> Kernel:
    table = np.unique(np.array(operands, word.dtype.newbyteorder("=")))

    def kernel(rows: bytes) -> Mask:
        values = word.read(rows).astype(table.dtype)
        found: Mask = table.take(table.searchsorted(values), mode="clip") == values
        return found

    return kernel


def _contains(column: Column, network: Network) -> Kernel:
    # By prefix length, the address of the one network of that length which holds the operand.
    around = [network_words(network.widen(prefix)) for prefix in range(network.prefix + 1)]
    _, highs, lows, _ = np.array(around, np.uint64).T

    def kernel(rows: bytes) -> Mask:
        version, high, low, prefix = column.values(rows)
        mask: Mask = (version == network.version) & (prefix <= network.prefix)
        mask &= high == highs.take(prefix, mode="clip")
        mask &= low == lows.take(prefix, mode="clip")
        return mask

    return kernel
