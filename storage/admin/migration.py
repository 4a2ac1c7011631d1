"""Converting data of format 1 to the current format.

The old data file is only read. The new one is written in another folder, so a migration that is killed
or runs out of disk has changed nothing. Revisions and the epoch are kept, so entity tags, change
tokens, cursors and idempotency keys stay valid.
"""

import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from native.kernels import is_sound
from schemas.errors import Failure, Problem
from storage.engine import history, tables
from storage.engine.environment import Environment, LmdbTransaction, OlderFormat, after
from storage.engine.journal import Journal
from storage.engine.store import State, load_state, save_state
from storage.engine.tables import Table

_COMMIT_BYTES = 32 << 20
_SEGMENT_BYTES = 16 << 20
_SPARE_BYTES = 1 << 20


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
        with closing(Environment(target, map_bytes)) as new:
            try:
                _Migration(old, new, lambda done: progress(min(100 * done // total, 99))).run()
            except Problem as problem:
                detail = f"{problem.detail} Nothing was changed."
                raise Failure(f"Cannot migrate {source} to a new format. {detail}") from None
            new.pad()
    progress(100)


class _Migration:
    def __init__(
        self, old: LmdbTransaction, new: Environment, progress: Callable[[int], None]
    ) -> None:
        self._old = old
        self._new = new
        self._progress = progress
        self._txn = new.begin(write=True)
        self._done = self._committed = 0

    def run(self) -> None:
        self._txn.put(
            tables.META, b"catalog", bytes(self._old.view(tables.META, b"catalog") or b"")
        )
        for table in tables.ALL:
            if table not in (tables.META, tables.MARKS):
                self._copy(table)
        state = load_state(self._old)
        self._move_history(state)
        save_state(self._txn, state)
        self._txn.commit()

    def _copy(self, table: Table) -> None:
        for key, value in self._old.scan(table, b"", after(b"")):
            self._txn.put(table, key, value.tobytes(), last=True)
            self._count(len(key) + len(value))

    def _move_history(self, state: State) -> None:
        """Turn the entries of the table `log` into frames, whose payloads have the same encoding."""
        with closing(Journal(self._new.folder, 0, _SEGMENT_BYTES)) as journal:
            for _, value in self._old.scan(tables.LOG, b"", after(b"")):
                if not is_sound(value):  # The history then begins after the damaged entry.
                    self._txn.clear(tables.MARKS, b"", 1 << 62)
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
            self._txn, self._committed = self._new.begin(write=True), self._done
            self._progress(self._done)
