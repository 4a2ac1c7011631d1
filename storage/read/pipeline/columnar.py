"""`$group` over a typed collection's rows, in a kernel.

The kernel can group by fields or by a constant, and can compute `$sum`, `$avg`, `$min` and `$max`
of numeric fields. For SQL there are also `$known`, which counts values, and `$total`, a sum that is null
if it has none. Only the first row of each group is decoded, to make the group's `_id`.
"""

import math
from collections.abc import Iterator
from typing import Any

from bson import Int64

from native.kernels import Predicate, Word
from schemas.ordering import order_key
from schemas.values import INT32, INT64, Document
from storage.budget import check, paced_sort
from storage.engine.rows import RowRecords
from storage.query.columnar.columns import Column, find_column
from storage.query.expressions import Compiler
from storage.query.expressions.values import or_null
from storage.read.pipeline.grouping import ACCUMULATOR_BYTES, Group, Output, Outputs
from storage.read.pipeline.stage import Memory


class Unsuitable(Exception):
    """The kernel cannot run this `$group`, so it must be run one document at a time."""


class RowGroups:
    """A `$group` that the kernel can run. Making one raises Unsuitable for any other."""

    def __init__(self, records: RowRecords, spec: Document) -> None:
        self._records, self._id = records, spec["_id"]
        self._outputs = [
            Output(name, "$sum", 1) if "$count" in raw else Output(name, *next(iter(raw.items())))
            for name, raw in spec.items()
            if name != "_id"
        ]
        self._key = _key(records, self._id)
        self._totals = [_total(records, it) for it in self._outputs if not _only_counts(it)]

    def of(self, predicate: Predicate, outputs: Outputs, memory: Memory) -> Iterator[Group]:
        """Group the rows that pass. This call may raise Unsuitable, but the iterator never does."""
        records, group_bytes = self._records, ACCUMULATOR_BYTES * (len(self._outputs) + 2)
        found = records.scan(predicate).group(
            self._key, self._totals, lambda new: memory.take(new * group_bytes)
        )
        identify, groups = Compiler().compile(self._id), []
        for first_row, count, results in found:
            check()
            group = outputs.start(
                or_null(identify(records.decode(records.kernel.numbered(first_row))))
            )
            remaining = iter(results)
            for output, accumulator in zip(self._outputs, group.accumulators, strict=True):
                if _only_counts(output):
                    accumulator.absorb(count, count * output.operand)
                elif (result := next(remaining))[0]:
                    accumulator.absorb(result[0], _value(output.operator, *result[1:]))
            groups.append(group)
        return iter(paced_sort(groups, lambda group: order_key(group.id)))


def _key(records: RowRecords, raw: Any) -> list[Word]:
    """Return the words that form the group key: two rows share a group if all of them are equal."""
    is_object = type(raw) is dict and not any(name.startswith("$") for name in raw)
    words: list[Word] = []
    for part in raw.values() if is_object else [raw]:
        if isinstance(part, dict | list) or _is_path(part):
            column = _column(records, part)
            words += column.words if column.bit is None else (*column.words, Word.bit(column.bit))
    return words


def _only_counts(output: Output) -> bool:
    return output.operator == "$sum" and type(output.operand) is int and output.operand in INT32


def _total(records: RowRecords, output: Output) -> tuple[str, Word, int | None]:
    column = _column(records, output.operand)
    if output.operator == "$known" and column.kind != "missing":
        # Any word will do, since only the presence bit counts.
        return "$max", Word(8, 1, "unsigned"), column.bit
    is_number = column.kind in ("integer", "float64")
    if not is_number or output.operator not in ("$sum", "$total", "$avg", "$min", "$max"):
        raise Unsuitable
    return output.operator.replace("$total", "$sum"), column.words[0], column.bit


def _value(operator: str, total: int | float, is_long: bool) -> Any:
    if operator in ("$known", "$min", "$max"):
        return total
    if isinstance(total, int):
        return float(total) if total not in INT64 else Int64(total) if is_long else total
    # The ordinary accumulator may reach a finite sum where the kernel's overflowed.
    if not math.isfinite(total):
        raise Unsuitable
    return total


def _is_path(raw: Any) -> bool:
    return type(raw) is str and raw.startswith("$")


def _column(records: RowRecords, raw: Any) -> Column:
    column = (
        find_column(records.codec.layout, raw[1:]) if _is_path(raw) and raw[:2] != "$$" else None
    )
    if column is None or not (column.words or column.kind == "missing"):
        raise Unsuitable
    return column
