"""LMDB's own errors reach callers as problems."""

import pytest

from schemas.errors import Code, Problem
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, Environment
from storage.engine.tables import INDEXES


def test_measuring_a_table_with_a_damaged_root_is_reported_as_damage(tmp_path):
    Environment.create(tmp_path, DEFAULT_MAP_BYTES)
    environment = Environment(tmp_path, DEFAULT_MAP_BYTES)
    txn = environment.begin(write=True)
    txn.put(INDEXES, b"key", b"the only value")
    txn.commit()
    environment.close()
    content = bytearray((tmp_path / DATA_FILE).read_bytes())
    at = content.index(b"the only value")
    content[at - at % environment.page_bytes + 15] ^= 0x80  # The end of the page's free space.
    (tmp_path / DATA_FILE).write_bytes(content)

    environment = Environment(tmp_path, DEFAULT_MAP_BYTES)
    with pytest.raises(Problem) as raised:
        environment.begin().used_bytes()
    environment.close()
    assert raised.value.code is Code.DAMAGED
