"""Where the two servers may differ. docs/mongodb/compatibility.md lists the same."""

import math
import re
from collections.abc import Callable
from decimal import Context
from typing import NamedTuple

from bson import Decimal128
from bson.datetime_ms import DatetimeMS

from schemas.ordering import order_key
from tests.compat.matrix.expressions import field_of

_APPROXIMATE = (
    "$exp $ln $log $log10 $pow $sin $cos $tan $asin $acos $atan $atan2 $sinh $cosh $tanh $asinh $acosh "
    "$atanh $covariancePop $covarianceSamp $stdDevPop $stdDevSamp $geoNear"
)
_NOT_SUPPORTED = 115


def is_same(case, mongo, ours):
    """Numbers that neither side can give exactly need not agree in their last digits."""
    return case.operator in _APPROXIMATE.split() and _is_close(mongo, ours)


def is_left_out(case, ours):
    """Whether a case asks for a feature that Lodestore says that it lacks, or refuses on purpose."""
    limits = (
        [it.get("limit") for it in case.command.get("deletes", ()) if type(it) is dict]
        if type(case.command.get("deletes")) is list
        else []
    )
    is_careless = ours.get("code") == 9 and any(
        type(it) is bool or it not in (0, 1) for it in limits
    )
    return is_careless or ours.get("code") == _NOT_SUPPORTED


def _is_close(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return list(one) == list(other) and _is_close([*one.values()], [*other.values()])
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_is_close, one, other))
    if repr(one) == repr(other) or not isinstance(one, float | Decimal128):
        return repr(one) == repr(other)
    exact = Context(prec=99, traps=[])
    x, y = (exact.create_decimal(str(it)) for it in (one, other))
    tolerance = exact.create_decimal("1e-13" if isinstance(one, float) else "1e-30")
    apart, allowed = exact.abs(exact.subtract(x, y)), exact.multiply(exact.abs(x), tolerance)
    return apart.is_finite() and apart <= allowed


class Difference(NamedTuple):
    what: str
    #: This takes a case, MongoDB's answer and Lodestore's.
    explains: Callable


def _where(operators, pattern):
    """Explain the cases of some operators whose command, or short setup, has a pattern."""

    def explains(case, *_):
        setup = repr(case.setup) if len(case.setup) == 1 else ""
        return case.operator in operators.split() and re.search(pattern, repr(case.command) + setup)

    return explains


def _refused_with(operators, *numbers):
    return lambda case, mongo, _: (
        case.operator in operators.split() and mongo.get("code") in numbers
    )


def _either(*tests):
    return lambda *arguments: any(test(*arguments) for test in tests)


def _with_value(operators, *values):
    """Explain the cases in which an expression is given one of some values, or a field that holds it."""
    spellings = [*map(repr, values), *(repr(field_of(it)) for it in values)]
    return _where(operators, "|".join(map(re.escape, spellings)))


_RANKED = "$top $topN $bottom $bottomN"
#: Where Lodestore gives a result, and MongoDB gives another or refuses.
DIFFERENCES = [
    Difference("Equal numbers", lambda _, mongo, ours: order_key(mongo) == order_key(ours)),
    Difference(
        "Ties", _either(_where("$sort", r"\{'g': -1\}"), _where(_RANKED, r"'sortBy': (\{\}|\[)"))
    ),
    Difference(
        "Borders", lambda case, mongo, _: "$polygon" in repr(case.command) and "code" not in mongo
    ),
    Difference(
        "Not a number",
        _either(
            _with_value("$ln $log10 $median $percentile", math.nan, Decimal128("NaN")),
            _where("$integral", "(?i)nan"),
        ),
    ),
    Difference(
        "Overflow",
        _either(
            _with_value("$round", -(2**31)),
            _with_value("$pow", Decimal128("9.999999999999999999999999999999999E+6144")),
            _with_value("$asinh", Decimal128("1E-6176")),
            _where("$sum", r"'documents': \[-2147483648"),
            _where("$covariancePop $covarianceSamp", r"e\+308|E\+6144"),
            _refused_with("$dateFromParts", 159),
        ),
    ),
    Difference(
        "MongoDB's slips",
        _either(
            _with_value("$dateAdd $dateSubtract", DatetimeMS(-1)),
            _where("$bucketAuto", "'R40'"),
            _where("createIndexes", r"'2d'.*'m(in|ax)': (Decimal|-?9223)"),
            _where("$zip", r"'defaults': \[8, '\$missing'"),
            _where("$densify", r"'partitionByFields': \['a.b'"),
        ),
    ),
    Difference(
        "Harmless input",
        _either(
            _refused_with("$dateDiff $dateTrunc", 5439015, 5439016),
            _refused_with("$pow $group", 28764, 17390),
            _refused_with("startSession killCursors", 73),
            _refused_with("createIndexes", 96),
            _where("createIndexes", r"'name': 'a\\x00'"),
            lambda case, *_: (
                case.operator == "createIndexes" and "'name'" not in repr(case.command)
            ),
            _refused_with("$geoNear", 25278),
            lambda case, mongo, _: (
                case.operator == "$geoNear"
                and mongo.get("code") in (2, 291)
                and "'key': 'a'" not in repr(case.command)
            ),
            _where("$geoWithin $near $nearSphere", r"(?i)inf|E\+6144|\[(., ){2,}.\]"),
            _where("count", "'limit': -9223372036854775808"),
            _where("find", "'backwards': None"),
            _where("insert", "(?i)'w': [^,]*nan"),
        ),
    ),
]


def excuse(case, mongo, ours):
    return next((it.what for it in DIFFERENCES if it.explains(case, mongo, ours)), None)
