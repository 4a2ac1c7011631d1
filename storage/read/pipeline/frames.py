"""The *window* of each document in a partition, and accumulating over windows that move."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from storage.budget import check, paced
from storage.query.arguments import ABSENT, Form, Unfit, array, expected, int32, numeric, one_of
from storage.query.arithmetic import NUMBERS
from storage.query.calendar import UNITS
from storage.query.expressions import Compiler, key_of
from storage.query.expressions.accumulators import Accumulator
from storage.query.expressions.dates import moved
from storage.query.expressions.maths import add
from storage.query.sort import Sort

#: The positions of a window's first document, and of the one after its last. Neither ever goes back.
Span: TypeAlias = tuple[int, int]

_FAILED = Mongo.FailedToParse
_PAIR = array(_FAILED).that(lambda it: len(it) == 2, _FAILED, "two bounds").strict
_WINDOW = Form(
    _FAILED,
    _FAILED,
    documents=_PAIR,
    range=_PAIR,
    unit=one_of(UNITS, _FAILED, _FAILED).strict.optional(None),
)


class Window(NamedTuple):
    """Bounds around the current document. None is unbounded."""

    low: Any = None
    high: Any = None
    #: Whether the bounds are differences in the sorted value, and not in position.
    is_range: bool = False
    unit: str | None = None

    def spans(self, sorted_values: Sequence[Any]) -> Iterator[Span]:
        size = len(sorted_values)
        if self.is_range:
            return self._ranges(sorted_values)
        low, high = (
            -size if self.low is None else self.low,
            size if self.high is None else self.high,
        )
        return (
            (min(max(at + low, 0), size), min(max(at + high + 1, 0), size))
            for at in paced(range(size))
        )

    def _ranges(self, values: Sequence[Any]) -> Iterator[Span]:
        keys, start, stop = list(map(key_of, paced(values))), 0, 0
        for value in paced(values):
            if self.unit and type(value) is not DatetimeMS:
                raise expected(5429513, "dates to sort by with a unit", value)
            if not self.unit and type(value) not in NUMBERS:
                raise expected(
                    5429413 if type(value) is DatetimeMS else 5429414, "numbers to sort by", value
                )
            low = b"" if self.low is None else self._key_at(value, self.low)
            high = b"\xff" if self.high is None else self._key_at(value, self.high)
            while start < len(keys) and keys[start] < low:
                start += 1
            while stop < len(keys) and keys[stop] <= high:
                stop += 1
            yield start, max(start, stop)

    def _key_at(self, value: Any, offset: Any) -> bytes:
        return key_of(moved(int(value), offset, self.unit) if self.unit else add(value, offset))


def parse_window(compiler: Compiler, raw: Any, order: Sort) -> Window:
    positions, values, unit = _WINDOW.read({} if raw is ABSENT else raw).values()
    is_range = values is not ABSENT
    if (is_range and positions is not ABSENT) or (unit and not is_range):
        raise Unfit(_FAILED, "takes a window of documents, or one of a range and its unit")
    if not is_range and positions is ABSENT:
        return Window()
    is_whole = bool(unit) or not is_range
    low, high = (_bound(compiler, it, is_whole) for it in (values if is_range else positions))
    if low is not None and high is not None and key_of(low) > key_of(high):
        raise expected(5339900, "bounds that rise", [low, high])
    if is_range and [direction for _, direction in order.fields] != [1]:
        raise Unfit(
            8947401 if len(order.fields) == 1 else 5339902,
            "needs one rising field to sort by for a range",
        )
    if not order.fields and (low, high) != (None, None):
        raise Unfit(5339901, "needs a sortBy for a window with bounds")
    return Window(low, high, is_range, unit)


def _bound(compiler: Compiler, raw: Any, is_whole: bool) -> Any:
    if type(raw) is str and raw in ("unbounded", "current"):
        return None if raw == "unbounded" else 0
    return (int32 if is_whole else numeric)(_FAILED).read(compiler.constant(raw, _FAILED))


def accumulated(
    start: Callable[[], Accumulator], values: Sequence[Any], spans: Iterable[Span]
) -> Iterator[Any]:
    """Yield an accumulator's result over each span of some values.

    A span is cut in two at `middle`. `tails` holds an accumulator for each way to start the first part,
    and `head` accumulates the second. So each value is added twice at most, however wide the spans are.
    """
    head, tails = start(), list[Accumulator]()
    middle = end = 0
    last, result = None, None
    for span in spans:
        check()
        if span != last:
            low, high = last = span
            if low > middle:
                head, tails, middle, end = start(), [], low, low
                if not head.grows:
                    tails, middle, end = _tails(start, values[low:high]), high, high
            for value in paced(values[end:high]):
                head.add(value)
            end = max(end, high)
            whole = head
            if low < middle:
                whole = start()
                whole.merge(tails[middle - low - 1])
                whole.merge(head)
            result = whole.result()
        yield result


def _tails(start: Callable[[], Accumulator], values: Sequence[Any]) -> list[Accumulator]:
    """Return accumulators of the last value, of the last two, and so on."""
    tails: list[Accumulator] = []
    for value in reversed(values):
        check()
        tail = start()
        tail.add(value)
        if tails:
            tail.merge(tails[-1])
        tails.append(tail)
    return tails
