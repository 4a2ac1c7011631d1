"""Values for properties. They are few and lie on the edges, so that they often meet."""

import math

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Timestamp
from bson.datetime_ms import DatetimeMS
from hypothesis import settings
from hypothesis import strategies as st

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)

NUMBERS = [
    *(0, 1, -1, 2, 24, 127, 128, -128, -129, 255, 256, 2**32 - 1, 2**32),
    *(2**53, 2**53 + 1, 2**63 - 1, -(2**63), Int64(1), Int64(2**53 + 1)),
    *(-0.0, 0.1, 1.0, 1.5, -1.5, 2.0**53, 2.0**63, -(2.0**63), 5e-324, 1e308),
    *(math.inf, -math.inf, math.nan),
    *map(Decimal128, ["0.1", "1.00", "9007199254740993", "1E-400", "1E+400", "-1E+400"]),
    *map(Decimal128, ["-1E-400", "9223372036854775806.5", "Infinity", "-Infinity", "NaN"]),
]
STRINGS = ["", "\0", "a", "a\0", "a\0b", "ab", "abc", "abcdefgh", "b", "é", "\uffff", "😀"]
DATES = [DatetimeMS(time) for time in (-(2**63), -1, 0, 1, 2**63 - 1)]
SCALARS = [
    *NUMBERS,
    *STRINGS,
    *DATES,
    *(None, True, False, MinKey(), MaxKey()),
    *(b"", b"a", Binary(b"a", 5), ObjectId(bytes(12)), Timestamp(1, 2)),
]
COMPARISONS = ["$eq", "$gt", "$gte", "$lt", "$lte"]

values = st.recursive(
    st.sampled_from(SCALARS),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
    ),
    max_leaves=3,
)
