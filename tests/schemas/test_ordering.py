"""`order_key`, against MongoDB's rules written out as a plain comparison."""

import math
from decimal import Decimal
from ipaddress import ip_network
from itertools import product

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS
from hypothesis import given, settings
from hypothesis import strategies as st

from schemas.operands import as_cidr, as_cidr_text, as_version, as_version_text
from schemas.ordering import invert, order_key
from schemas.values import JavaScript

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)

BRACKETS = [
    *([MinKey], [type(None)], [int, Int64, float, Decimal128], [str], [dict], [list]),
    *([bytes, Binary], [ObjectId], [bool], [DatetimeMS], [Timestamp], [Regex], [JavaScript]),
    [MaxKey],
]
RANKS = {kind: rank for rank, kinds in enumerate(BRACKETS) for kind in kinds}


def plainly(value):
    """Return something that Python compares as MongoDB compares the value."""
    return RANKS[type(value)], within_its_bracket(value)


def within_its_bracket(value):
    match value:
        case bool() | DatetimeMS():
            return int(value)
        case int() | float() | Decimal128():
            number = value.to_decimal() if isinstance(value, Decimal128) else Decimal(value)
            return () if number.is_nan() else (number,)
        case str():
            return value.encode()
        case dict():
            return [(RANKS[type(v)], name.encode(), plainly(v)) for name, v in value.items()]
        case list():
            return [plainly(element) for element in value]
        case bytes():
            return len(value), getattr(value, "subtype", 0), bytes(value)
        case ObjectId():
            return value.binary
        case Timestamp():
            return value.time, value.inc
        case Regex():
            return value.pattern.encode(), {0: "", 2: "i", 8: "m", 10: "im"}[value.flags]
        case JavaScript():
            return value.source.encode()
    return ()


def sign(left, right):
    return (left > right) - (left < right)


def assert_ordered(values, reference=plainly):
    known = [(value, order_key(value), reference(value)) for value in values]
    for (a, key_a, plain_a), (b, key_b, plain_b) in product(known, repeat=2):
        expected = sign(plain_a, plain_b)
        assert sign(key_a, key_b) == expected, (a, b)
        assert sign(invert(key_a), invert(key_b)) == -expected, (a, b)
        assert key_a == key_b or not key_b.startswith(key_a), (a, b)
        assert key_a[0] not in (0x00, 0xFF)


EDGES = [
    *(MinKey(), None, MaxKey(), False, True),
    *(0, 1, -1, Int64(1), 2**53, 2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63)),
    *(0.0, -0.0, 0.1, -0.1, 5e-324, -5e-324, 2.0**53, 2.0**63, -(2.0**63)),
    *(1.7976931348623157e308, -1.7976931348623157e308, math.inf, -math.inf, math.nan),
    *(
        Decimal128(minus + digits)
        for minus in ("", "-")
        for digits in (
            *("0", "0E+100", "0.1", "0.10", "1.000", "9007199254740993", "9007199254740993.0"),
            *("1E-6176", "2E-6176", "1E-400", "1E+400", "9" * 34 + "E+6111", "Infinity", "NaN"),
        )
    ),
    *("", "\0", "\1", "a", "a\0", "a\0b", "ab", "é", "\uffff", "\U0010ffff"),
    *({}, {"": None}, {"a": 1}, {"a": 1.0}, {"a": 1, "b": 1}, {"a": "x"}, {"b": 0}, {"ab": 0}),
    *([], [[]], [None], [MinKey()], [1], [1, 0], [[1], 0], [[1, 0]], [{}]),
    *(b"", b"\0", b"\xff", b"\0\0", Binary(b"\0", 5), Binary(b"\0", 128)),
    *(ObjectId(bytes(12)), ObjectId(b"\xff" * 12)),
    *(DatetimeMS(time) for time in (-(2**63), -1, 0, 2**63 - 1)),
    *(Timestamp(0, 2**32 - 1), Timestamp(1, 0), Timestamp(2**32 - 1, 0)),
    *(Regex("a"), Regex("a", "i"), Regex("a", "im"), Regex("a", "m"), Regex("ab")),
    *(JavaScript(""), JavaScript("a")),
]
values = st.recursive(
    st.sampled_from(EDGES) | st.floats() | st.text(max_size=3) | st.binary(max_size=2),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["", "a", "ab", "é"]), inner, max_size=3)
    ),
    max_leaves=4,
)


def test_edges_of_every_type():
    assert_ordered(EDGES)


@seeded
@given(st.lists(values, min_size=2, max_size=5))
def test_any_values(some):
    assert_ordered([*some, *([value] for value in some), *({"a": value} for value in some)])


@seeded
@given(st.integers(-(2**63) + 1, 2**63 - 2))
def test_a_long_among_its_nearest_doubles_and_decimals(number):
    doubles = [float(number), *(math.nextafter(number, way) for way in (-math.inf, math.inf))]
    decimals = [Decimal128(f"{number}{tail}") for tail in ("", ".0", ".5", ".000000000000001")]
    assert_ordered([number - 1, number, Int64(number), number + 1, *doubles, *decimals])


@seeded
@given(st.floats(allow_nan=False, allow_infinity=False))
def test_a_double_among_its_nearest_decimals(number):
    decimals = [Decimal128(f"{number:.{digits}e}") for digits in (14, 16, 20, 32, 33)]
    assert_ordered([number, math.nextafter(number, math.inf), *decimals])


def test_networks_order_by_value():
    texts = ["0.0.0.0/0", "9.0.0.0/8", "10.0.0.0/8", "10.0.0.0/16", "255.255.255.255/32"]
    texts += ["::/0", "::1/128", "2001:db8::/32", "ff00::/8"]
    assert texts == sorted(texts, key=lambda text: (ip_network(text).version, ip_network(text)))
    for cast in (as_cidr, as_cidr_text):
        networks = list(map(cast, texts))
        assert_ordered(networks, networks.index)


def test_versions_order_by_value():
    for cast in (as_version, as_version_text):
        versions = list(map(cast, ["0.0.0", "0.9.0", "0.10.0", "2.0.0", "256.0.0", "65535.0.1"]))
        assert_ordered(versions, versions.index)
