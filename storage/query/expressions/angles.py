"""The trigonometric expression operators. Those of decimals are computed by mpmath."""

import math
from collections.abc import Callable
from decimal import Decimal
from functools import cache, partial
from typing import Any

from bson import Decimal128

from storage.query.arguments import Argument, numeric
from storage.query.arithmetic import DECIMAL128, to_decimal
from storage.query.expressions.declarations import function
from storage.query.expressions.maths import NUMBER, real

_PI = Decimal("3.141592653589793238462643383279503")
#: Beyond this, a hyperbolic function of a decimal gives what it gives for infinity.
_FAR = 20_000


def _domain(test: Callable[[Decimal], bool], kind: str) -> Argument:
    return NUMBER.that(lambda it: (exact := to_decimal(it)).is_nan() or test(exact), 50989, kind)


_FINITE = _domain(Decimal.is_finite, "a finite number")
_UNIT = _domain(lambda it: it.copy_abs() <= 1, "a number from -1 to 1")
_DOMAINS = {
    **dict.fromkeys(("sin", "cos", "tan"), _FINITE),
    **dict.fromkeys(("asin", "acos", "atanh"), _UNIT),
    **dict.fromkeys(("atan", "sinh", "cosh", "tanh", "asinh"), NUMBER),
    "acosh": _domain(lambda it: it >= 1, "a number of at least 1"),
}


@cache
def _mpmath() -> Any:
    import mpmath  # Few servers ever need it.

    return mpmath.MPContext()


def _of_decimals(name: str, *values: Decimal) -> Decimal:
    if any(value.is_nan() for value in values):
        return Decimal("NaN")
    if name in ("sinh", "cosh", "tanh") and values[0].copy_abs() > _FAR:
        values = (Decimal("inf").copy_sign(values[0]),)
    context, texts = _mpmath(), [str(value).replace("Infinity", "inf") for value in values]
    # A periodic function needs every digit before the point.
    with context.workdps(2 * DECIMAL128.prec + max(values[0].adjusted(), 0)):
        result = getattr(context, name)(*map(context.mpf, texts))
        return DECIMAL128.create_decimal(
            context.nstr(result, 2 * DECIMAL128.prec).removesuffix(".0")
        )


def _of_double(name: str, value: float) -> float:
    is_pole = name == "atanh" and abs(value) == 1
    return value * math.inf if is_pole else float(getattr(math, name)(value))


for _name, _argument in _DOMAINS.items():
    function(f"${_name}", _argument)(
        partial(real, partial(_of_double, _name), partial(_of_decimals, _name))
    )


@function("$atan2", numeric(51044), numeric(51045), in_turn=True)
def _atan2(y: Any, x: Any) -> Any:
    if Decimal128 not in (type(y), type(x)):
        return math.atan2(y, x)
    rise, run = to_decimal(y), to_decimal(x)
    if rise.is_infinite() and run.is_infinite():
        rise, run = Decimal(1).copy_sign(rise), Decimal(1).copy_sign(run)
    elif rise.is_zero() and run.is_zero():
        run = Decimal(1).copy_sign(run)
    angle = _of_decimals("atan2", rise.copy_abs(), run)
    return Decimal128(angle if angle.is_nan() else angle.copy_sign(rise))


for _name, _double, _factor in (
    ("$degreesToRadians", math.radians, DECIMAL128.divide(_PI, 180)),
    ("$radiansToDegrees", math.degrees, DECIMAL128.divide(180, _PI)),
):
    function(_name, NUMBER)(partial(real, _double, partial(DECIMAL128.multiply, _factor)))
