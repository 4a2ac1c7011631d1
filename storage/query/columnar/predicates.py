"""Tests of one column, built from the kernels' tests of single words.

An absent field is stored as zeros, and a predicate tests those zeros like any other value, which
may not be what the filter means. The caller corrects for absent fields, and excludes free rows.
"""

from collections.abc import Sequence
from typing import Any

from native.kernels import Network, Predicate, Word
from storage.budget import check
from storage.codec.layout import REVISION_BYTES
from storage.query.columnar.columns import Column
from storage.query.columnar.domains import Floor, network_words
from storage.query.filter.matcher import BIT_RELATIONS
from storage.query.filter.nodes import BitRelation, Comparison, NetworkRelation
from storage.query.geo.regions import Box

#: This predicate selects the rows that hold a record. A free row has the revision 0.
IN_USE = Predicate.compare(Word(0, REVISION_BYTES, "unsigned"), "$gt", 0)

#: Up to this many values, comparing with each is faster than hashing.
_FEW = 4
_SIGN_BIT = 63


def present(column: Column) -> Predicate:
    if column.bit is None:
        return Predicate.constant(column.kind != "missing")
    return Predicate.compare(Word.bit(column.bit), "$eq", 1)


def compare(column: Column, op: Comparison, floor: Floor) -> Predicate:
    if not floor.equal:
        if op == "$eq":
            return Predicate.constant(False)
        op = "$gt" if op in ("$gt", "$gte") else "$lte"
    *leading, (word, operand) = zip(column.words, floor.words, strict=True)
    predicate = Predicate.compare(word, op, operand)
    for word, operand in reversed(leading):
        predicate = Predicate.all_of([Predicate.compare(word, "$eq", operand), predicate])
        if op != "$eq":
            beyond = Predicate.compare(word, "$gt" if op in ("$gt", "$gte") else "$lt", operand)
            predicate = Predicate.any_of([beyond, predicate])
    return predicate


def among(column: Column, values: set[tuple[Any, ...]]) -> Predicate:
    """Test whether the column equals one of `values`, each given as a tuple of its words."""
    if len(values) <= _FEW:
        return Predicate.any_of([compare(column, "$eq", Floor(words, True)) for words in values])
    return Predicate.among(column.words, values)


def bits(column: Column, op: BitRelation, masks: Sequence[tuple[int, int]]) -> Predicate:
    wants_set, wants_all = BIT_RELATIONS[op]
    wanted = 0
    for shift, mask in masks:
        check()
        shifted = mask << min(shift, _SIGN_BIT)
        # In two's complement, every bit above the sign bit is a copy of the sign bit.
        wanted |= shifted % (1 << _SIGN_BIT) | bool(shifted >> _SIGN_BIT) << _SIGN_BIT
    finds_one = Predicate.any_bit(column.words[0], wanted, clear=wants_set == wants_all)
    return ~finds_one if wants_all else finds_one


def related(column: Column, op: NetworkRelation, network: Network) -> Predicate:
    assert column.member is not None
    contains = Predicate.contains(column.member, network)
    if op == "$contains":
        return contains
    first, last = (Floor(network_words(end), True) for end in (network, network.last))
    within = Predicate.all_of([compare(column, "$gte", first), compare(column, "$lte", last)])
    return within if op == "$within" else Predicate.any_of([within, contains])


def in_boxes(column: Column, boxes: list[Box]) -> Predicate:
    """Test whether a point column lies in any of the boxes."""
    lat, lon = column.words

    def in_box(box: Box) -> Predicate:
        return Predicate.all_of(
            [_between(lat, box.south, box.north), _between(lon, box.west, box.east)]
        )

    return Predicate.any_of(list(map(in_box, boxes)))


def _between(word: Word, low: float, high: float) -> Predicate:
    return Predicate.all_of(
        [Predicate.compare(word, "$gte", float(low)), Predicate.compare(word, "$lte", float(high))]
    )
