"""`$group` over a typed collection's rows, with numpy.

It takes a key of fields or a constant, and `$sum`, `$avg`, `$min` and `$max` of numeric fields. The
key's words are packed into one value, and each new value gets the next group number; only a group's
first row is decoded. Sums are split into a coarse part, which adds up exactly, and a small rest, so
that they round as the row-by-row accumulators' do.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from bson import Int64
from numpy.typing import NDArray

from schemas.ordering import order_key
from schemas.values import INT32, INT64, Document
from storage.blocks import RowRecords
from storage.budget import check
from storage.pipeline.grouping import ACCUMULATOR_BYTES, Output, outputs_of
from storage.pipeline.stage import Documents, Memory
from storage.query.columns import Column, Mask, find_column
from storage.query.expressions import Compiler
from storage.query.expressions.values import or_null

Array = NDArray[Any]

#: Above this, a chunk's sum could overflow where the row-by-row one would not.
_LARGEST = 1e290


class Unsuitable(Exception):
    """The stage has to be run row by row."""


def group_rows(
    records: RowRecords, mask: Callable[[bytes], Mask], spec: Document, memory: Memory
) -> Documents:
    """Raises Unsuitable, before it returns."""
    raw_id = spec["_id"]
    parts = (
        raw_id.values()
        if type(raw_id) is dict and not any(k.startswith("$") for k in raw_id)
        else [raw_id]
    )
    key = [
        _column(records, part) for part in parts if isinstance(part, dict | list) or _is_path(part)
    ]
    outputs = outputs_of("$group", {name: raw for name, raw in spec.items() if name != "_id"})
    totals = [_Total(records, output) for output in outputs]
    numbering, identify = _Numbering(), Compiler().compile(raw_id)
    ids: list[Any] = []
    for first, rows in records.chunks():
        check()
        chosen = np.flatnonzero(mask(rows))
        picked: Any = slice(None) if len(chosen) * records.size == len(rows) else chosen
        groups, newcomers = numbering.number(_packed(key, rows, records.size)[picked])
        memory.take(len(newcomers) * ACCUMULATOR_BYTES * (len(totals) + 2))
        for row in chosen[newcomers].tolist():
            ids.append(or_null(identify(records.decode(records.stored_at(rows, first, row)))))
        for total in totals:
            total.add(rows, picked, groups, len(ids))
    columns = [list(total.results()) for total in totals]
    order = sorted(range(len(ids)), key=lambda number: order_key(ids[number]))
    return (
        {"_id": ids[n], **{o.name: c[n] for o, c in zip(outputs, columns, strict=True)}}
        for n in order
    )


def _is_path(raw: Any) -> bool:
    return type(raw) is str and raw.startswith("$")


def _column(records: RowRecords, raw: Any) -> Column:
    column = (
        find_column(records.codec.layout, raw[1:]) if _is_path(raw) and raw[:2] != "$$" else None
    )
    if column is None or not (column.words or column.kind == "missing"):
        raise Unsuitable
    return column


def _packed(columns: list[Column], rows: bytes, row_size: int) -> Array:
    """Return for each row a value that is equal only where the columns' values all are."""
    words = [word for column in columns for word in (*column.values(rows), column.present(rows))]
    words = [word + 0.0 if word.dtype.kind == "f" else word for word in words]  # -0.0 is 0.0.
    width = max(sum(word.itemsize for word in words), 8)
    packed = np.zeros(len(rows) // row_size, np.uint64 if width == 8 else f"S{width}")
    offset = 0
    for word in words if len(packed) else ():
        np.ndarray(len(packed), word.dtype, packed, offset, (width,))[:] = word
        offset += word.itemsize
    return packed


class _Numbering:
    def __init__(self) -> None:
        self._keys: Array | None = None
        self._numbers: Array = np.empty(0, np.intp)

    def number(self, keys: Array) -> tuple[Array, Array]:
        """Return each key's group, and where in `keys` each new group first occurs."""
        known = keys[:0] if self._keys is None else self._keys
        places = np.searchsorted(known, keys)
        unknown = (
            np.flatnonzero(known.take(places, mode="clip") != keys)
            if len(known)
            else np.arange(len(keys))
        )
        if not len(unknown):
            return self._numbers[places], unknown
        fresh, first = np.unique(keys[unknown], return_index=True)
        gaps = np.searchsorted(known, fresh)
        self._numbers = np.insert(self._numbers, gaps, np.arange(len(fresh)) + len(known))
        self._keys = np.insert(known, gaps, fresh)
        return self._numbers[np.searchsorted(self._keys, keys)], unknown[first]


class _Total:
    """One accumulator, for every group."""

    def __init__(self, records: RowRecords, output: Output) -> None:
        self._operator, self._constant = output.operator, output.operand
        self._column = None
        if (
            self._operator != "$sum"
            or type(self._constant) is not int
            or self._constant not in INT32
        ):
            self._column = _column(records, output.operand)
            if self._operator not in ("$sum", "$avg", "$min", "$max") or self._column.kind not in (
                "integer",
                "float64",
            ):
                raise Unsuitable
        self._real = self._column is not None and self._column.kind == "float64"
        #: For each group: its count, the two parts of its sum (or its extreme), and if it has a long.
        self._counts: Array = np.zeros(0, np.int64)
        self._parts: Array = np.zeros((3, 0), np.float64 if self._real else np.int64)

    def add(self, rows: bytes, picked: Any, groups: Array, size: int) -> None:
        if growth := size - len(self._counts):
            self._counts = np.pad(self._counts, (0, growth))
            self._parts = np.pad(self._parts, ((0, 0), (0, growth)))
        if self._column is not None:
            values, present = (
                self._column.values(rows)[0][picked],
                self._column.present(rows)[picked],
            )
            if not present.all():
                values, groups = values[present], groups[present]
            if len(values):
                self._add_values(values.astype(self._parts.dtype), groups, size)
        self._counts += np.bincount(groups, minlength=size)

    def _add_values(self, values: Array, groups: Array, size: int) -> None:
        high, low, longs = self._parts
        if self._operator in ("$min", "$max"):
            unset = self._counts[groups] == 0
            high[groups[unset]] = values[unset]
            (np.minimum if self._operator == "$min" else np.maximum).at(high, groups, values)
        elif self._real:
            if (largest := float(np.abs(values).max())) > _LARGEST:
                raise Unsuitable
            shift = 2.0 ** (
                np.frexp(largest)[1] + 20
            )  # Leaves 33 bits: a million of those add exactly.
            coarse = values + shift - shift
            exact = np.bincount(groups, coarse, size)
            total = high + exact
            taken = total - high
            low += (
                (high - (total - taken))
                + (exact - taken)
                + np.bincount(groups, values - coarse, size)
            )
            high[:] = total
        else:
            np.add.at(high, groups, values >> 32)
            np.add.at(low, groups, values & 0xFFFFFFFF)
            longs[groups[values != values.astype(np.int32)]] = 1

    def results(self) -> Iterator[Any]:
        for count, high, low, long in zip(
            self._counts.tolist(), *self._parts.tolist(), strict=True
        ):
            if self._column is None:
                yield count * self._constant
            elif not count:
                yield 0 if self._operator == "$sum" else None
            elif self._operator in ("$min", "$max"):
                yield high
            else:
                total = high + low if self._real else (high << 32) + low
                if not self._real:
                    total = float(total) if total not in INT64 else Int64(total) if long else total
                yield total / count if self._operator == "$avg" else total
