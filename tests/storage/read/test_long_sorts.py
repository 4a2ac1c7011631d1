"""A sort of more matches than one pass holds."""

import pytest

from storage.read import sorting
from storage.read.selection import Selection
from storage.spill import Room
from tests.support import stores


@pytest.mark.parametrize("name", stores.TARGETS)
@pytest.mark.parametrize("spill_bytes", [0, 1 << 20])
def test_it_gives_each_match_once_and_in_order(tmp_path, monkeypatch, name, spill_bytes):
    monkeypatch.setattr(sorting, "_SORT_PASS", 50)
    store, room = stores.create(tmp_path), Room(2000, tmp_path, spill_bytes)
    stores.run(store, *(stores.insert(name, n, region=f"r{n * 7 % 40:02}") for n in range(400)))
    with store.snapshot() as snapshot:
        search = Selection(snapshot.named(name), {}, {"region": -1})
        found = [search.document(match) for match in search.ordered(room=room)]
    store.close()
    assert [it["region"] for it in found] == [f"r{n // 10:02}" for n in reversed(range(400))]
    assert len({it["_id"] for it in found}) == 400
    assert (room.spill_bytes < spill_bytes) == bool(spill_bytes)
