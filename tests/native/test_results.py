"""Given sound input, the kernels print what Python would, and keep to their bounds."""

import sys
from contextlib import closing
from time import perf_counter
from types import SimpleNamespace

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from native import kernels
from schemas import extjson
from storage.engine.store import Snapshot
from tests.native.rows import CODEC, RECORD, VALIDATE
from tests.storage.query.table import Table
from tests.support.field_values import EVERY_TYPE
from tests.support.stores import SCHEMAS, create, insert, run


def test_validating_a_record_runs_no_python():
    called = []
    record = RECORD | {"date": "2021-06-15T16:08:10Z"}
    assert record.keys() >= EVERY_TYPE["fields"].keys()
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code.co_name))
    try:
        VALIDATE(record)
    finally:
        sys.setprofile(None)
    assert called == []


def test_a_row_is_printed_as_its_document_is():
    table = Table()
    for document in filter(None, table.documents):
        assert table.codec.to_json(table.codec.encode(document)[1]) == extjson.dumps(document)


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(max_size=70))
def test_numbers_and_text_are_printed_as_orjson_prints_them(number, text):
    document = {"_id": 1, "float64": number, "long": text}
    assert CODEC.to_json(CODEC.encode(document)[1]) == orjson.dumps(document)


@pytest.mark.parametrize(("overhead", "lengths"), [(0, [60, 40]), (1, [40, 40, 20])])
def test_a_merge_keeps_its_chunks_within_the_limit(overhead, lengths):
    buffer = kernels.SortBuffer()
    buffer.add([SimpleNamespace(key=b"key%d" % n) for n in range(5)], 1, 1, [b""] * 5)
    merge = kernels.Merge([iter(buffer.sort(999)[0])], False)
    assert list(map(len, iter(lambda: merge.take(60, overhead), b""))) == lengths


@pytest.mark.parametrize("count", [17, 32])
def test_encoding_a_page_takes_no_longer_than_the_page(tmp_path, count):
    """A long page times only some of its documents, and here the last is by far the largest."""
    name = next(name for name in SCHEMAS if name != "geo")
    with closing(create(tmp_path)) as store:
        run(store, insert(name, *range(100, 99 + count)), insert(name, 200, a=[1] * 100_000))
        txn = store.environment.begin(write=True)
        records = Snapshot(store, txn, store.committed_catalog(txn)).named(name)
        reader, started = kernels.Reader(records.kernel), perf_counter()
        walk = reader.walk(None, [(b"", [(b"", b"\xff")])])
        page, _, seconds = reader.page(walk, (0, 99, 1 << 24), False, True, None)
        elapsed = perf_counter() - started
        txn.abort()
    assert len(page) == count
    assert 0 < seconds <= elapsed
