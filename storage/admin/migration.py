"""Converting data of format 1 to the current format.

The old data file is only read. The new one is written in another folder, so a migration that is killed
or runs out of disk has changed nothing. Revisions and the epoch are kept, so entity tags, change
tokens, cursors and idempotency keys stay valid.

Format 1 differs in these tables, whose values are sealed:

| Table | Key | Value |
|---|---|---|
| `documents` | collection id, the `_id`'s order key | revision (8 bytes, little-endian), body |
| `row_numbers` | the same | the number of the record's row (5 bytes, big-endian) |
| `indexes` | collection id, index number, entry | the length of the entry's last part (2), and more |
| `log` | the revision of an entry's last effect | what a frame of the journal now holds |
| `blocks` | as now | as many rows as fit in 16,368 bytes, with no label |
| `symbol_numbers` | collection id, the text | the symbol's number |

Only the checksums of index entries covered their keys. Indexes are built again from the records. An
entry of over 480 bytes had its tail in its value, after that tail's length in 4 bytes.
"""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec

from native.kernels import IndexPlan, is_sound, seal
from schemas.errors import Failure, Problem
from schemas.ordering import invert
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine import history, tables
from storage.engine.catalog import Catalog, Collection
from storage.engine.environment import (
    Environment,
    LmdbTransaction,
    OlderFormat,
    after,
    damaged,
    passing_damage,
)
from storage.engine.index import IndexCodec
from storage.engine.journal import Journal
from storage.engine.records import Records, Totals, decode_totals
from storage.engine.rows import LABEL_BYTES, rows_per_block
from storage.engine.store import Snapshot, State, Store, decode_state, save_state

_COMMIT_BYTES = 32 << 20
_SEGMENT_BYTES = 16 << 20
_SPARE_BYTES = 1 << 20
_PART_BYTES, _ENTRY_BYTES = 8 << 20, 200
_HEAD_BYTES = 480
#: These bytes are neither a document nor the number of a row.
_DAMAGED = b"\xff" * 9
_COPIED = (
    tables.CATALOG,
    tables.ROW_IDS,
    tables.FREE_ROWS,
    tables.SYMBOLS,
    tables.OUTCOMES,
    tables.OUTCOME_TIMES,
)


def is_needed(folder: Path, map_bytes: int) -> bool:
    try:
        Environment(folder, map_bytes).close()
    except OlderFormat:
        return True
    return False


def migrate(source: Path, target: Path, map_bytes: int, progress: Callable[[int], None]) -> None:
    """Write the data of `source` in the empty folder `target`. `progress` is given a percentage."""
    with closing(Environment(source, map_bytes, format=1)) as environment:
        old = environment.begin()
        total, free = old.used_bytes(), shutil.disk_usage(target).free
        if free < total + _SPARE_BYTES:
            raise Failure(
                f"Migrating {source} to a new format needs {total + _SPARE_BYTES:,} bytes of free "
                f"disk, and there are {free:,}. Nothing was changed."
            )
        Environment.create(target, map_bytes)
        with closing(Store(target, map_bytes)) as new:
            try:
                _Migration(old, new, lambda done: progress(min(100 * done // total, 99))).run()
            except Problem as problem:
                detail = f"{problem.detail} Nothing was changed."
                raise Failure(f"Cannot migrate {source} to a new format. {detail}") from None
            new.environment.pad()
    progress(100)


class _Migration:
    def __init__(self, old: LmdbTransaction, new: Store, progress: Callable[[int], None]) -> None:
        self._old = old
        self._new = new
        self._progress = progress
        self._txn = new.environment.begin(write=True)
        self._done = self._committed = 0

    def run(self) -> None:
        stamp = self._old.view(tables.META, b"catalog")
        self._txn.put(tables.META, b"catalog", bytes(stamp or b""))
        catalog = Catalog.load(self._old, None)
        kept = {collection.prefix: collection for collection in catalog.kept.values()}
        for table in _COPIED:
            for key, value in self._old.scan(table, b"", after(b"")):
                if table not in tables.OWNED or key[:4] in kept:
                    stored = value.tobytes()
                    if table in tables.SEALED_WITH_KEYS:
                        stored = seal(stored[:-4], key) if is_sound(stored) else b""
                    self._txn.put(table, key, stored, last=True)
                self._count(len(key) + len(value))
        for _, collection in sorted(kept.items()):
            self._move_records(catalog, collection)
        state = decode_state(self._old.get(tables.META, b"state") or msgspec.msgpack.encode({}))
        self._move_history(state)
        save_state(self._txn, state)
        self._txn.commit()

    def _move_records(self, catalog: Catalog, collection: Collection) -> None:
        prefix, is_typed = collection.prefix, bool(collection.definition.schema)
        table, totals = tables.ROW_NUMBERS if is_typed else tables.DOCUMENTS, Totals()

        @contextmanager
        def opened(indexes: list[IndexPlan]) -> Iterator[Records]:
            records = Snapshot(self._new, self._txn, catalog).records(collection)
            records.kernel.define(indexes)
            yield records
            records.kernel.flush()

        with opened(collection.index_plans) as records:
            records.kernel.create()
        for part in _parts(self._old.scan(table, prefix, after(prefix))):
            with opened([]) as records:
                for key, value in part:
                    # A damaged record stays damaged, and does not keep the others from opening.
                    content = value[:-4].tobytes() if is_sound(value) else _DAMAGED
                    if is_typed:
                        records.kernel.adopt_row(key[4:], int.from_bytes(content[:5]))
                    else:
                        revision = int.from_bytes(content[:8], "little")
                        records.kernel.put(totals, Record(key[4:], content[8:]), revision, True, 0)
            self._count(sum(len(key) + len(value) for key, value in part))
        stored = self._old.view(tables.TOTALS, prefix)
        if stored is None or not is_sound(stored):
            raise collection.damaged("The count")
        old = decode_totals(stored[:-4])
        old.rows = old.rows if is_typed else totals.rows
        self._txn.put(tables.TOTALS, prefix, seal(msgspec.msgpack.encode(old), prefix))
        if isinstance(codec := collection.codec, RowCodec):
            self._move_rows(prefix, codec.layout.size, old.rows)
            with opened([]) as records:
                records.start_rebuilding(symbols := (tables.SYMBOL_NUMBERS, 0))
                with suppress(Problem):  # A damaged symbol leaves the tree to be rebuilt later.
                    records.mender.refill(symbols, sys.maxsize)

        for index in collection.indexes:
            number, own = index.definition.number, prefix + index.definition.number.to_bytes(1)
            # An unfinished index gets only the records that it had, as on the cluster's other nodes.
            is_live = index.definition.state == "live"
            source = (table, prefix) if is_live else (tables.INDEXES, own)
            for part in _parts(self._old.scan(*source, after(source[1]))):
                keys = [key[4:] if is_live else _id_in(index, key, value) for key, value in part]
                with opened(collection.index_plans) as records:
                    size = _backfill(records, number, keys)
                self._count(size)

    def _move_rows(self, prefix: bytes, size: int, count: int) -> None:
        """Cut the rows into labelled blocks. Rows that are missing become zeros, which are damage."""
        old_bytes, new_bytes = (size * rows_per_block(size, label) for label in (0, LABEL_BYTES))
        rows, read = bytearray(), 0
        for number, start in enumerate(range(0, count * size, new_bytes)):
            while len(rows) < (wanted := min(new_bytes, count * size - start)):
                block = self._old.view(tables.BLOCKS, prefix + read.to_bytes(4))
                rows += bytes(block or b"")[:old_bytes].ljust(old_bytes, b"\0")
                read += 1
            key = prefix + number.to_bytes(4)
            self._txn.put(tables.BLOCKS, key, seal(key)[4:] + rows[:wanted], last=True)
            del rows[:wanted]
            self._count(wanted)

    def _move_history(self, state: State) -> None:
        """Turn the entries of the table `log` into frames, whose payloads have the same encoding."""
        with closing(Journal(self._new.environment.folder, 0, _SEGMENT_BYTES)) as journal:
            for _, value in self._old.scan(tables.LOG, b"", after(b"")):
                if not is_sound(value):  # The history then begins after the damaged entry.
                    self._txn.clear(tables.MARKS, b"")
                    state.journal_start = state.journal_end
                    continue
                entry = history.decode(payload := value[:-4].tobytes())
                if state.journal_start == state.journal_end:
                    state.trimmed = entry.revision - 1
                history.extend(self._txn, state, entry, payload)
                journal.append([payload])
                self._count(len(payload))
            if state.journal_start == state.journal_end:
                state.trimmed = state.revision
            journal.cut(journal.end)

    def _count(self, size: int) -> None:
        self._done += size
        if self._done > self._committed + _COMMIT_BYTES:
            self._txn.commit()
            self._txn, self._committed = self._new.environment.begin(write=True), self._done
            self._progress(self._done)


def _backfill(records: Records, number: int, keys: list[bytes]) -> int:
    """Add the records that are not damaged to an index, and return the bytes of their entries."""
    with passing_damage() as damage:
        size = records.kernel.backfill(number, keys, sys.maxsize)[1]
    if not damage:
        return size
    halves = keys[: len(keys) // 2], keys[len(keys) // 2 :]
    return sum(_backfill(records, number, half) for half in halves) if len(keys) > 1 else 0


def _parts(entries: Iterator[tuple[bytes, memoryview]]) -> Iterator[list[tuple[bytes, memoryview]]]:
    part, size = [], 0
    for entry in entries:
        part.append(entry)
        if (size := size + len(entry[1]) + _ENTRY_BYTES) > _PART_BYTES:
            yield part
            part, size = [], 0
    if part:
        yield part


def _id_in(index: IndexCodec, key: bytes, value: memoryview) -> bytes:
    """Return the key of the record that an index's entry of format 1 leads to."""
    if not is_sound(value, key):
        raise damaged(f"An entry of the index {index.definition.name!r}")
    entry = key[5:]
    if len(entry) > _HEAD_BYTES:
        entry = entry[:_HEAD_BYTES] + value[6 : 6 + int.from_bytes(value[2:6])]
    last = entry[-int.from_bytes(value[:2]) :]
    return invert(last) if index.descending[-1] else last
