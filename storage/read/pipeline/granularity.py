"""The series of *preferred numbers* to which `$bucketAuto` can round its boundaries."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from bson import Decimal128

from storage.query.arithmetic import DECIMAL128, INTEGERS, combine_integers, to_decimal

_R40 = (
    100, 106, 112, 118, 125, 132, 140, 150, 160, 170, 180, 190, 200, 212, 224, 236, 250, 265, 280, 300,
    315, 335, 355, 375, 400, 425, 450, 475, 500, 530, 560, 600, 630, 670, 710, 750, 800, 850, 900, 950,
)  # fmt: skip
#: MongoDB's R80 has only the numbers that R40 lacks.
_R80 = (
    103, 109, 115, 122, 128, 136, 145, 155, 165, 175, 185, 195, 206, 218, 230, 243, 258, 272, 290, 307,
    325, 345, 365, 387, 412, 437, 462, 487, 515, 545, 575, 615, 650, 690, 730, 775, 825, 875, 925, 975,
)  # fmt: skip
_E24 = (
    10, 11, 12, 13, 15, 16, 18, 20, 22, 24, 27, 30, 33, 36, 39, 43, 47, 51, 56, 62, 68, 75, 82, 91,
)  # fmt: skip
_E192 = [920 if step == 185 else round(100 * 10 ** (step / 192)) for step in range(192)]

#: The numbers of one decade of each series.
SERIES: dict[str, Sequence[int]] = {
    "R5": (10, 16, 25, 40, 63), "R10": _R40[::4], "R20": _R40[::2], "R40": _R40, "R80": _R80,
    "1-2-5": (10, 20, 50), "E6": _E24[::4], "E12": _E24[::2], "E24": _E24, "E48": _E192[::4],
    "E96": _E192[::2], "E192": _E192, "POWERSOF2": (),
}  # fmt: skip


def rounded(series: str, value: Any, upwards: bool) -> Any:
    """Return the nearest number of a series that is strictly above, or below, a positive value."""
    exact = to_decimal(value)
    if exact.is_zero() or exact.is_infinite():
        return value
    is_decimal = type(value) is Decimal128
    near = (
        _decades(SERIES[series], exact, is_decimal)
        if SERIES[series]
        else _powers(exact, is_decimal)
    )
    given = exact if is_decimal else value
    beyond = [number for number in near if (number > given if upwards else number < given)]
    found = (min if upwards else max)(beyond, default=given)
    if is_decimal:
        return Decimal128(found)
    is_whole = not SERIES[series] and type(value) in INTEGERS and 1 <= found < 2**63
    return combine_integers(lambda *_: int(found), 0, 0) if is_whole else float(found)


def _decades(numbers: Sequence[int], exact: Decimal, is_decimal: bool) -> Iterator[Any]:
    middle = exact.adjusted() - Decimal(numbers[0]).adjusted()
    for power in range(middle - 1, middle + 2):
        if is_decimal:
            yield from (DECIMAL128.scaleb(number, power) for number in numbers)
        else:
            # MongoDB reaches a power of ten step by step, which decides the last digit.
            scale = 1.0
            for _ in range(abs(power)):
                scale = scale * 10 if power > 0 else scale / 10
            yield from (number * scale for number in numbers)


def _powers(exact: Decimal, is_decimal: bool) -> Iterator[Any]:
    middle = math.floor(exact.ln() / Decimal(2).ln())
    for power in range(middle - 2, middle + 3):
        yield DECIMAL128.power(2, power) if is_decimal else 2.0**power if power < 1024 else math.inf
