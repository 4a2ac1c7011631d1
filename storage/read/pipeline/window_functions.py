"""The functions of `$setWindowFields`. Each gives one result for each document of a partition."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

from bson import Decimal128
from bson.datetime_ms import DatetimeMS

from schemas.error_numbers import Mongo
from storage.budget import paced
from storage.query.arguments import (
    ABSENT,
    ANY,
    Form,
    Unfit,
    expected,
    int32,
    numeric,
    one_of,
)
from storage.query.arithmetic import DECIMAL128, NUMBERS, to_decimal
from storage.query.calendar import MILLISECONDS
from storage.query.expressions import Compiler, Evaluate, key_of, maths
from storage.query.expressions.accumulators import Sum
from storage.query.expressions.statistics import Covariance
from storage.query.expressions.summaries import ACCUMULATORS, Summary
from storage.query.expressions.values import is_null, or_null
from storage.query.numbers import clamped
from storage.query.paths import MISSING
from storage.query.sort import Sort
from storage.read.pipeline.frames import accumulated, parse_window

_FAILED = Mongo.FailedToParse


class Partition(NamedTuple):
    """What the functions know of a partition's documents, besides their own inputs."""

    #: The sort key of each document.
    keys: Sequence[bytes]
    #: Each one's value in the first field of the sort.
    positions: Sequence[Any]


class Use(NamedTuple):
    """One field of the stage's output."""

    compiler: Compiler
    name: str
    operand: Any
    window: Any
    order: Sort

    def refuse_window(self, number: int = _FAILED) -> None:
        if self.window is not ABSENT:
            raise Unfit(number, "takes no window")

    def require_sort(self, number: int = _FAILED, is_single: bool = True) -> None:
        if not self.order.fields or (is_single and len(self.order.fields) > 1):
            raise Unfit(number, "needs a sortBy" + " of one field" * is_single)


#: This is a function's input for a document, and what computes its results from a partition's inputs.
Function: TypeAlias = tuple[Evaluate, Callable[[Partition, list[Any]], Iterable[Any]]]


def _is_integral(value: Any) -> bool:
    return bool((exact := to_decimal(value)).to_integral_value() == exact)


_AMOUNT = Form(
    _FAILED,
    _FAILED,
    input=ANY.needed(_FAILED),
    unit=one_of(MILLISECONDS, _FAILED, _FAILED).strict.optional(None),
)
_SHIFT = Form(
    _FAILED,
    _FAILED,
    output=ANY.needed(_FAILED),
    by=int32(_FAILED).strict.needed(_FAILED),
    default=ANY.optional(None),
)
_AVERAGE = Form(
    _FAILED,
    _FAILED,
    input=ANY.needed(_FAILED),
    N=numeric(_FAILED)
    .that(_is_integral, _FAILED, "a whole number")
    .then(clamped)
    .at_least(1, _FAILED)
    .strict,
    alpha=numeric(_FAILED)
    .that(lambda it: key_of(0) < key_of(it) < key_of(1), _FAILED, "a share")
    .strict,
)


def _summary(use: Use) -> Function:
    if use.name.startswith("$covariance"):
        summary = Summary(
            Covariance, use.compiler.compile(use.operand), lambda _: use.name.endswith("Samp")
        )
    elif use.name == "$count" and use.operand != {}:
        raise expected(_FAILED, "{}", use.operand)
    else:
        summary = ACCUMULATORS[use.name](use.compiler, use.name, use.operand)
    window = parse_window(use.compiler, use.window, use.order)
    return summary.value, lambda it, values: accumulated(
        summary.start, values, window.spans(it.positions)
    )


def _rank(use: Use) -> Function:
    use.refuse_window(5371601)
    if use.operand != {}:
        raise expected(5371603, "{}", use.operand)
    use.require_sort(5371602)

    def ranks(partition: Partition, _: list[Any]) -> Iterator[int]:
        rank, last = 0, None
        for number, key in enumerate(paced(partition.keys), 1):
            if key != last or use.name == "$documentNumber":
                rank, last = rank + 1 if use.name == "$denseRank" else number, key
            yield rank

    return lambda _: None, ranks


def _shift(use: Use) -> Function:
    use.refuse_window()
    output, by, raw = _SHIFT.read(use.operand).values()
    default = use.compiler.constant(raw, _FAILED)
    use.require_sort(is_single=False)
    return use.compiler.compile(output), lambda _, values: (
        or_null(values[at] if 0 <= at < len(values) and values[at] is not MISSING else default)
        for at in range(by, by + len(values))
    )


def _last_seen(use: Use) -> Function:
    use.refuse_window()
    return use.compiler.compile(use.operand), lambda _, values: accumulate(
        map(or_null, values), lambda last, value: last if value is None else value
    )


def _linear_fill(use: Use) -> Function:
    use.refuse_window()
    use.require_sort(605001)

    def filled(partition: Partition, values: list[Any]) -> list[Any]:
        places = [
            _place(it, type(partition.positions[0]) is DatetimeMS, Mongo.TypeMismatch)
            for it in paced(partition.positions)
        ]
        if any(one == other for one, other in pairwise(partition.keys)):
            raise Unfit(6050106, "needs a different value to sort by in each document")
        results = [None if is_null(it) else numeric().read(it) for it in paced(values)]
        known = [at for at, it in enumerate(results) if it is not None]
        for low, high in pairwise(known):
            for at in paced(range(low + 1, high)):
                slope = maths.divide(
                    maths.subtract(values[high], values[low]),
                    maths.subtract(places[high], places[low]),
                )
                results[at] = maths.add(
                    values[low], maths.multiply(slope, maths.subtract(places[at], places[low]))
                )
        return results

    return use.compiler.compile(use.operand), filled


def _moving_average(use: Use) -> Function:
    use.refuse_window()
    raw, count, share = _AVERAGE.read(use.operand).values()
    if (count is ABSENT) == (share is ABSENT):
        raise Unfit(_FAILED, "takes either N or alpha")
    use.require_sort(is_single=False)
    alpha = DECIMAL128.divide(2, count + 1) if share is ABSENT else to_decimal(share)

    def averages(_: Partition, values: list[Any]) -> Iterator[Any]:
        average, is_decimal = None, False
        for value in paced(values):
            if type(value) in NUMBERS:
                is_decimal |= type(value) is Decimal128
                rest = (
                    None
                    if average is None
                    else DECIMAL128.multiply(average, DECIMAL128.subtract(1, alpha))
                )
                exact = to_decimal(value)
                average = (
                    exact
                    if rest is None
                    else DECIMAL128.add(DECIMAL128.multiply(exact, alpha), rest)
                )
            yield None if average is None else Decimal128(average) if is_decimal else float(average)

    return use.compiler.compile(raw), averages


def _place(value: Any, is_date: bool, number: int) -> Any:
    """Return a value that is sorted by as a number."""
    if is_date and type(value) is DatetimeMS:
        return int(value)
    if is_date or type(value) not in NUMBERS:
        raise expected(number, "dates to sort by with a unit, and otherwise numbers", value)
    return value


def _derivative(use: Use) -> Function:
    raw, unit = _AMOUNT.read(use.operand).values()
    use.require_sort()
    if use.window is ABSENT:
        raise Unfit(_FAILED, "needs a window")
    window = parse_window(use.compiler, use.window, use.order)

    def slope(places: Sequence[Any], values: list[Any], first: int, last: int) -> Any:
        ends = [places[last], places[first]]
        number = 5624900 if unit else 5624901 if DatetimeMS in map(type, ends) else 5624902
        run = maths.subtract(*(_place(it, bool(unit), number) for it in ends))
        if is_null(values[first]) or is_null(values[last]):
            raise Unfit(5624903, "takes no null or missing input")
        rise = maths.subtract(*map(maths.NUMBER_OR_DATE.read, (values[last], values[first])))
        if to_decimal(run).is_zero():
            return None
        return maths.multiply(maths.divide(numeric().read(rise), run), MILLISECONDS.get(unit, 1))

    return use.compiler.compile(raw), lambda it, values: (
        slope(it.positions, values, low, high - 1) if low < high else None
        for low, high in window.spans(it.positions)
    )


def _integral(use: Use) -> Function:
    raw, unit = _AMOUNT.read(use.operand).values()
    use.require_sort()
    window = parse_window(use.compiler, use.window, use.order)

    def integrals(partition: Partition, values: list[Any]) -> Iterator[Any]:
        places = [
            _place(it, bool(unit), 5423901 if unit else 5423902)
            for it in paced(partition.positions)
        ]
        points = list(zip(places, map(numeric(5423900).read, paced(values)), strict=True))
        areas = [
            maths.divide(maths.multiply(maths.add(y1, y2), maths.subtract(x2, x1)), 2)
            for (x1, y1), (x2, y2) in pairwise(paced(points))
        ]
        spans = list(window.spans(partition.positions))
        sums = accumulated(Sum, areas, ((low, max(high - 1, low)) for low, high in spans))
        for (low, high), total in zip(spans, sums, strict=True):
            yield (
                None if low >= high else maths.divide(total, MILLISECONDS[unit]) if unit else total
            )

    return use.compiler.compile(raw), integrals


FUNCTIONS: dict[str, Callable[[Use], Function]] = {
    **dict.fromkeys(
        (*(ACCUMULATORS.keys() - {"$mergeObjects"}), "$covariancePop", "$covarianceSamp"), _summary
    ),
    **dict.fromkeys(("$rank", "$denseRank", "$documentNumber"), _rank),
    "$shift": _shift,
    "$locf": _last_seen,
    "$linearFill": _linear_fill,
    "$expMovingAvg": _moving_average,
    "$derivative": _derivative,
    "$integral": _integral,
}
