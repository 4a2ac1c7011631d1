"""The values that cases are made of: few enough to collide often, and each on some edge."""

import math

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.values import JavaScript

NAMES = ["a", "a", "a", "b", "b", "c", "0", "1"]
#: These try the order in which an update adds fields, and what counts as a position.
RARE_NAMES = ["2", "10", "01", "-1", "B", "ab", "é", "_id", ""]

NUMBER = int | float | Decimal128
SMALL_NUMBERS = [0, 1, 1, 2, 3, 5, -1, -4, Int64(1), Int64(2), 1.0, 2.5, Decimal128("2")]
EDGE_NUMBERS = [
    *(255, 2**31 - 1, -(2**31)),
    *map(Int64, (0, -7, 2**31, 2**53, 2**53 + 1, 2**63 - 1, -(2**63))),
    *(0.0, -0.0, 0.1, -1.5, 2.0**31, 2.0**53, 2.0**63, -(2.0**63), 1e308, 5e-324),
    *(math.nan, math.inf, -math.inf),
    *map(Decimal128, ("-0", "0.1", "1.00", "2.5", "-3.7", "9007199254740993", "1E+400", "1E-400")),
    *map(Decimal128, ("NaN", "Infinity", "-Infinity", "9.999999999999999999999999999999999E+6144")),
    Decimal128("0.1000000000000000055511151231257827"),  # The double 0.1, to 34 digits.
]
STRINGS = [
    "",
    "a",
    "ab",
    "abc",
    "b",
    "A",
    "1",
    "a b",
    "a\nb",
    "ab\n",
    "a\0b",
    "é",
    "É",
    "\uffff",
    "😀",
]
#: None has a high bit below a clear one, which MongoDB misreads in some masks.
BINARIES = [b"", b"\x01", b"\x05\x40", b"\xff" * 9, Binary(b"\x01", 128), Binary(bytes(16), 4)]
OTHERS = [
    *BINARIES,
    *(ObjectId(bytes(12)), ObjectId(b"\xff" * 12)),
    *map(DatetimeMS, (0, 1, -1, 1_623_773_290_000, 2**63 - 1)),
    *(Timestamp(0, 1), Timestamp(1, 0), Timestamp(2**32 - 1, 1)),
    *(Regex("a"), Regex("a", "i"), Regex("^a")),
    *(JavaScript("a"), JavaScript("b")),
    *(MinKey(), MaxKey()),
]

#: In ascending order, so that MongoDB's order of insertion is Lodestore's order of `_id`.
IDS = [None, -1, 0, 1, Int64(2), 2.5, 3, 4, 5, "a", "b", {"a": 1}, ObjectId(bytes(12)), True]

PATTERNS = [
    *("a", "^a", "b$", "^a.*c$", "a.b", "^b", "^$", "", "a|1", "[A-Z]", "[^a]", "a b", "a#b", "é"),
    *(r"\d", r"^\w+$", r"\s", r"\bb", r"b\z", r"b\Z", r"\Aa", r"\p{Lu}", r"\x{e9}", r"\Qa b\E"),
    *("^.$", "(?i)A", "a(?=b)", "(?<!a)b", "(?<x>a)b", "a++b", "^.{2,3}$", "[[:upper:]]"),
]
PATTERN_OPTIONS = ["", "", "", "i", "m", "s", "x", "u", "im", "imsx"]

TYPES = {
    "double": 1,
    "string": 2,
    "object": 3,
    "array": 4,
    "binData": 5,
    "undefined": 6,
    "objectId": 7,
    "bool": 8,
    "date": 9,
    "null": 10,
    "regex": 11,
    "dbPointer": 12,
    "javascript": 13,
    "symbol": 14,
    "javascriptWithScope": 15,
    "int": 16,
    "timestamp": 17,
    "long": 18,
    "decimal": 19,
    "minKey": -1,
    "maxKey": 127,
}
