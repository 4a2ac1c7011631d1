"""The kernels read and write documents exactly as pymongo and the Python printers do."""

import math
from decimal import Decimal

import bson
from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS
from hypothesis import given
from hypothesis import strategies as st

from native import kernels
from schemas import extjson
from storage.codec import documents

TEXT = st.text(st.characters(codec="utf-8"), max_size=9)
NAMES = st.sampled_from(["a", "b", "é", 'q"\n', "_id", ""])
LONGS = st.integers(-(2**63), 2**63 - 1)
DECIMALS = st.builds(
    lambda digits, power: Decimal128(f"{digits}E{power}"),
    st.integers(1 - 10**34, 10**34 - 1),
    st.integers(-40, 9) | st.integers(-6176, 6111),
) | st.sampled_from(["NaN", "-Infinity", "-0.00"]).map(Decimal128)
SCALARS = st.one_of(
    st.sampled_from([None, True, False, MinKey(), MaxKey(), ObjectId(b"twelve bytes")]),
    LONGS,
    LONGS.map(Int64),
    LONGS.map(DatetimeMS),
    st.floats(),
    TEXT,
    DECIMALS,
    st.builds(Binary, st.binary(max_size=5), st.sampled_from([0, 1, 2, 128])),
    st.builds(Regex, st.sampled_from(["", "^a\\."]), st.sampled_from(["", "xi", "msu"])),
    st.builds(Timestamp, st.integers(0, 2**32 - 1), st.integers(0, 9)),
)
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3)
)
DOCUMENTS = st.dictionaries(NAMES, VALUES, max_size=5)


@given(DOCUMENTS)
def test_bson_is_written_and_read_as_pymongo_does_it(document):
    encoded = kernels.dump_bson(document)
    assert encoded == bson.encode(document)
    assert bson.encode(kernels.load_bson(encoded, 99)) == encoded


@given(DOCUMENTS)
def test_a_body_is_printed_and_decoded_as_its_document_is(document):
    document = {"_id": 1, **document}
    for body in (documents.pack(document), b"B" + bson.encode(document)):
        assert kernels.body_json(kernels.compress_body(body)) == extjson.dumps(document)
        assert bson.encode(kernels.decode_body(body)) == bson.encode(document)


@given(DOCUMENTS, st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), max_size=2))
def test_bson_is_taken_in_only_as_decoding_it_would_store_it(document, changes):
    encoded = bytearray(bson.encode(document | {"_id": "id"}))
    for place, byte in changes:
        encoded[place % len(encoded)] = byte
    if taken := kernels.take_in_bson(bytes(encoded)):
        record = documents.DocumentCodec().encode(kernels.load_bson(bytes(encoded), 99))[1]
        assert taken[:2] == (record.key, record.body)
    else:
        assert changes or "$regularExpression" in extjson.dumps(document).decode()


def test_a_repeated_name_is_left_to_the_decoder():
    for names in ("ab", "abcdefghijklmnopqrstuvwxyz"):
        encoded = bson.encode({"_id": 1, **dict.fromkeys(names)})
        assert kernels.take_in_bson(encoded)
        assert not kernels.take_in_bson(encoded.replace(b"\nb\0", b"\na\0"))


@given(DOCUMENTS, DOCUMENTS, st.sets(NAMES))
def test_a_splice_changes_only_the_named_fields(old, changed, names):
    old, changed = {"_id": 1, **old}, {"_id": 1, **changed}
    expected = {name: value for name, value in old.items() if name in changed or name not in names}
    expected |= {name: value for name, value in changed.items() if name in names}
    spliced = kernels.splice(documents.pack(old), [*names], documents.pack(changed))
    assert bson.encode(documents.unpack(spliced)) == bson.encode(expected)


@given(DECIMALS, st.sampled_from([-1, 0, 1]))
def test_a_decimal_is_ordered_exactly_among_the_doubles_beside_it(number, side):
    exact = number.to_decimal()
    double = math.nextafter(float(exact), side * math.inf) if side else float(exact)
    if not exact.is_nan():
        one, other = kernels.order_key(number), kernels.order_key(double)
        assert (one < other, one == other) == (exact < Decimal(double), exact == Decimal(double))
