"""The blocks in which the kernels store rows."""

from contextlib import closing

from storage.engine import tables
from storage.engine.environment import after
from storage.engine.rows import LABEL_BYTES, rows_per_block
from tests.support.stores import create, insert, run


def test_the_kernels_cut_blocks_where_salvage_and_migration_expect(tmp_path):
    with closing(create(tmp_path)) as store:
        with store.snapshot() as snapshot:
            size = snapshot.named("geo").codec.layout.size
        count = rows_per_block(size, LABEL_BYTES)
        run(store, insert("geo", *range(count + 1)))
        with store.snapshot() as snapshot:
            lengths = [len(block) for _, block in snapshot.txn.scan(tables.BLOCKS, b"", after(b""))]
    assert lengths == [LABEL_BYTES + count * size, LABEL_BYTES + size]
