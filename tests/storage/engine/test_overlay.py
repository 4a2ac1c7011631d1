"""An overlay reads as a real write transaction does after the same changes."""

from contextlib import closing

from hypothesis import given
from hypothesis import strategies as st

from storage.engine.environment import Environment
from storage.engine.tables import OUTCOMES

KEYS = st.text("abc", min_size=1, max_size=3).map(str.encode)
CHANGES = st.lists(st.tuples(KEYS, st.none() | st.binary(max_size=2)), max_size=20)


def change(txn, changes):
    for key, value in changes:
        if value is None:
            txn.delete(OUTCOMES, key)
        else:
            txn.put(OUTCOMES, key, value)


def read(txn, low, high):
    point = txn.view(OUTCOMES, low)
    scanned = [(key, bytes(value)) for key, value in txn.scan(OUTCOMES, low, high)]
    return scanned, point is not None and bytes(point)


@given(CHANGES, CHANGES, KEYS, KEYS)
def test_an_overlay_agrees_with_lmdb(tmp_path_factory, stored, later, low, high):
    Environment.create(folder := tmp_path_factory.mktemp("overlay"))
    with closing(Environment(folder)) as environment:
        change(txn := environment.begin(write=True), stored)
        txn.commit()
        overlay, real = environment.begin().buffered(), environment.begin(write=True)
        change(overlay, later)
        change(real, later)
        for bounds in ((low, high), (b"a", b"d")):
            assert read(overlay, *bounds) == read(real, *bounds)
