"""A value of every BSON type, the empty ones, and the edges of each type of number."""

from bson import Binary, Code, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

DATE = DatetimeMS(1_623_773_290_123)
UUID = Binary(bytes(range(16)), 4)

INTEGERS = [
    0,
    1,
    -1,
    2,
    7,
    2**31 - 1,
    -(2**31),
    *map(Int64, (0, 3, -2, 2**31, 2**63 - 1, -(2**63))),
]
DOUBLES = [0.0, -0.0, 1.0, 0.5, -2.5, 5e-324, 2.0**63, 1.7976931348623157e308]
DOUBLES += map(float, ("inf", "-inf", "nan"))
DECIMALS = [
    *map(
        Decimal128,
        ("0", "1", "2.50", "-0.5", "1E-6176", "9.999999999999999999999999999999999E+6144"),
    ),
    *map(Decimal128, ("Infinity", "-Infinity", "NaN")),
]
NUMBERS = [*INTEGERS, *DOUBLES, *DECIMALS]
OTHERS = [
    *(None, True, False),
    *("", "a", "é b", "12", "a.b", "a\0"),
    *([], [1], [2, "a", None], [[1]], [{"a": 1}]),
    *({}, {"a": 1}),
    *(b"", b"ab", UUID),
    ObjectId("507f1f77bcf86cd799439011"),
    *(DATE, DatetimeMS(0), DatetimeMS(-1), DatetimeMS(253_402_300_800_000)),
    *(Regex("^a", "i"), Timestamp(1_600_000_000, 7), Code("f()"), MinKey(), MaxKey()),
]
VALUES = [*NUMBERS, *OTHERS]
#: Two arguments at once take these, which shows whose null or error comes first.
FEW = [None, 1, -2.5, "a", [1], {"a": 1}, DATE]
