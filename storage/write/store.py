"""A data folder that is open for writing: recovery, commits, and making room.

`storage/engine/journal.py` and `storage/write/checkpoint.py` explain why a commit is durable.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

from schemas.errors import Code, Failure, Problem
from storage.engine import history, journal
from storage.engine.catalog import save_stamp
from storage.engine.environment import DATA_FILE, DEFAULT_MAP_BYTES, Environment, Stamp
from storage.engine.journal import Journal
from storage.engine.store import State, Store, load_state, save_state
from storage.write import checkpoint
from storage.write.checkpoint import Checkpointer
from storage.write.clock import SteadyClock
from storage.write.limits import Limits
from storage.write.transaction import WriteTransaction

_MAX_SEGMENT_BYTES = 16 << 20
_REPLAY_BYTES = 16 << 20
#: No page that is freed between two checkpoints can be reused until the second, so the pages that
#: commits write pile up. The limit on that pile is a share of the data, between these two sizes.
_LEAST_PILE_BYTES, _MOST_PILE_BYTES = 16 << 20, 128 << 20
_PILE_SHARE = 16
#: Besides the pages of its changes, a commit writes about this much of LMDB's own.
_COMMIT_BYTES = 32 << 10
#: The writer is *quiet* while the effects between two ticks have fewer bytes than this.
_QUIET_BYTES = 32 << 10


class WritableStore(Store):
    """The one process that holds the folder's lock may open one of these at a time.

    After an unclean stop of the machine, `checkpoint.roll_back` must be called first. A writer that
    replaces a killed one needs no such step, since the operating system kept all its writes.
    """

    def __init__(
        self,
        folder: Path,
        limits: Limits,
        map_bytes: int = DEFAULT_MAP_BYTES,
        sync_seconds: float = 0,
        read_ahead: bool = True,
    ) -> None:
        """Open or create the data, and apply the commits that only the journal has.

        With `sync_seconds`, a commit returns before it is synced, and is synced within that time.
        If that is infinite, only checkpoints sync.
        """
        if not (folder / DATA_FILE).exists():
            checkpoint.delete(folder)
            journal.delete(folder)
            Environment.create(folder, map_bytes)
        super().__init__(folder, map_bytes, read_ahead)
        self.limits = limits
        self._clock = SteadyClock()
        self._syncs_commits = not sync_seconds
        self._recycled = self._recent_bytes = 0
        #: When the writer was last seen not to be quiet.
        self.busy_at = monotonic()
        #: This is false only if every tree is known to be whole, and to have one run.
        self.may_need_merging = True
        #: About how many bytes of effects were committed since maintenance last finished merging.
        self.unmerged_bytes = 0
        self._is_journal_full = False
        #: After each commit, this is told about how many bytes of pages it wrote.
        self.on_written: Callable[[int], None] = lambda size: None
        try:
            self._recover()
        except BaseException:
            self.environment.close()
            raise
        self._is_relaxed = 0 < sync_seconds < math.inf
        if self._is_relaxed:
            self._mark_relaxed(True)
            self.journal.sync_every(sync_seconds)

    def begin(self, now: int | None = None) -> WriteTransaction:
        return WriteTransaction(self, self.limits, self._clock.now_ms() if now is None else now)

    def commit(self, transaction: WriteTransaction) -> float:
        """Append a transaction's effects to the journal and commit it, and return the seconds taken.

        If this raises a Problem, the transaction has left no trace.
        """
        started, txn, state = monotonic(), transaction.txn, transaction.state
        transaction.end_entry()
        entries, start = transaction.entries, state.journal_end
        if transaction.bytes > history.ENTRY_BYTES:
            entries = [part for entry in entries for part in entry.split()]
        if entries:
            entries[-1].position, entries[-1].chain = state.position, state.chain
        payloads = list(map(history.encode, entries))
        try:
            if payloads:
                self._append(payloads)
            transaction.flush()
            for entry, payload in zip(entries, payloads, strict=True):
                history.extend(txn, state, entry, payload)
            save_state(txn, state)
            if self._syncs_commits:
                self.journal.sync()
            txn.commit()
        except Exception:
            self.journal.cut(start)
            raise
        self._committed(transaction)
        return monotonic() - started

    def commit_local(self, transaction: WriteTransaction) -> None:
        """Durably commit changes that are no effects, and that later effects may depend on."""
        self.commit(transaction)
        self.checkpointer.take()  # The journal holds only effects.
        self.may_need_merging = True

    def renew_epoch_if_relaxed(self) -> None:
        """If answered writes may have been lost, keep their ETags and tokens from matching new ones."""
        with self.begin() as transaction:
            if transaction.state.relaxed:
                save_stamp(transaction.txn, Stamp.new(transaction.catalog.stamp.revision))
                transaction.state.relaxed = False
                self.commit_local(transaction)

    def trim_history(self, transaction: WriteTransaction) -> bool:
        """Forget some of the history that is past its limits, and return whether there was any."""
        state, folder = transaction.state, self.environment.folder
        offset = max(state.journal_end - self._history_bytes, journal.segments(folder)[0])
        oldest = transaction.now - self.limits.log_seconds * 1000
        return history.trim(transaction.txn, state, offset, oldest)

    def tick(self) -> None:
        """Look after the folder's files. Call this about once a second."""
        self._recent_bytes = 0
        self.environment.release_dead_readers()
        self.checkpointer.tick()
        durable = self.checkpointer.durable
        if durable.journal_start == self.journal.end:
            with suppress(OSError):
                self.journal.start_segment()
        self.journal.delete_before(durable.journal_start)
        self.space.restock()
        self._size_pile()

    def free_room(self, is_deleting: bool) -> bool:
        """Try the next way to find room after a `disk_full`, and return whether there was one."""
        was_journal_full, self._is_journal_full = self._is_journal_full, False
        if self._recycle():
            return True
        if self.space.is_starved() and (is_deleting or was_journal_full):
            # The history is given up before the ballast, which only a delete may use.
            with suppress(OSError):
                self.journal.start_segment()
            if self.journal.delete_before(self.checkpointer.durable.journal_end):
                return True
        return is_deleting and self.space.release_if_starved()

    def close(self) -> None:
        """Leave the data file whole, so that the next start has nothing to recover."""
        try:
            if self._is_relaxed:
                self.checkpointer.take()
                with suppress(Problem):
                    self._mark_relaxed(False)
            self.checkpointer.take(clean=True)
            self.journal.cut(self.journal.end)
        finally:
            self.checkpointer.close()
            self.journal.close()
            super().close()

    @property
    def _history_bytes(self) -> int:
        return min(self.limits.log_bytes, self.space.disk_bytes // 16)

    def _mark_relaxed(self, relaxed: bool) -> None:
        with self.begin() as transaction:
            transaction.state.relaxed = relaxed
            self.commit_local(transaction)

    def _append(self, payloads: list[bytes]) -> None:
        try:
            self.journal.append(payloads)
        except OSError as error:
            self._is_journal_full = True
            detail = f"The disk is full, or refused the write ({error.strerror})."
            raise Problem(Code.DISK_FULL, detail) from None
        if self._syncs_commits:
            self.journal.begin_sync()

    def _committed(self, transaction: WriteTransaction) -> None:
        if transaction.effects:
            transaction.effects, self.may_need_merging = [], True
            self._recent_bytes += transaction.bytes
            self.unmerged_bytes += transaction.bytes
            if self._recent_bytes > _QUIET_BYTES:
                self.busy_at = monotonic()
        written = _COMMIT_BYTES + self.environment.take_written()
        self.on_written(written)
        self.checkpointer.note_commit(written, self._pile_bytes)

    def _size_pile(self) -> None:
        share = self.environment.length() // _PILE_SHARE
        wanted = min(max(share, _LEAST_PILE_BYTES), _MOST_PILE_BYTES)
        self._pile_bytes = min(wanted, max(self.space.room_to_grow() // 8, self.space.reserve // 8))

    def _recover(self) -> None:
        folder, txn = self.environment.folder, self.environment.begin()
        try:
            state = load_state(txn)
        finally:
            txn.abort()
        end = _end_of_journal(folder, state)
        segment_bytes = min(max(self._history_bytes // 8, 4096), _MAX_SEGMENT_BYTES)
        self.space.release_if_starved()
        try:
            self.journal = Journal(folder, end, segment_bytes)
        except OSError as error:
            raise Failure(f"Cannot write the journal in {folder}: {error.strerror}.") from None
        self.checkpointer = Checkpointer(self.environment, self.journal)
        self._size_pile()
        while state.journal_end < end:
            try:
                state = self._replay(end)
            except Problem as problem:
                if problem.code is not Code.DISK_FULL or not self._recycle():
                    raise Failure(f"Cannot recover {folder}. {problem.detail}") from None

    def _replay(self, end: int) -> State:
        """Apply some of the journal's commits in one transaction, and return the new state."""
        with self.begin() as transaction:
            txn, state = transaction.txn, transaction.state
            for frame in journal.frames(self.environment.folder, state.journal_end, end):
                entry = history.decode(frame.payload)
                if entry.revision != state.revision + 1:
                    raise Failure(_damage(self.environment.folder, frame.offset))
                transaction.apply_all(entry.effects, entry.time)
                history.extend(txn, state, entry, frame.payload)
                if frame.ends_commit:
                    state.position, state.chain = entry.position, entry.chain
                    if transaction.bytes > min(_REPLAY_BYTES, self._pile_bytes):
                        break
            save_state(txn, state)
            txn.commit()
            self._committed(transaction)
        return state

    def _recycle(self) -> bool:
        """Make the pages that were freed last usable, and return whether there may have been any.

        LMDB reuses a page only once two commits have followed the one that freed it, and once the
        checkpoint has passed those. On a full disk, such commits might never come by themselves.
        """
        if self.environment.last_commit() == self._recycled:
            return False
        self.space.fill_holes()
        self.checkpointer.take()
        with suppress(Problem):
            for _ in range(2):
                with self.begin() as transaction:
                    save_state(transaction.txn, transaction.state)
                    transaction.txn.commit()
                self.checkpointer.take()
        self._recycled = self.environment.last_commit()
        return True


def commit_without_history(transaction: WriteTransaction) -> None:
    """Commit to a data file that is still being made. Nothing is journaled, and nothing is synced."""
    transaction.flush()
    history.forget(transaction.txn, transaction.state)
    save_state(transaction.txn, transaction.state)
    transaction.txn.commit()


def _end_of_journal(folder: Path, state: State) -> int:
    saved = checkpoint.load(folder)
    try:
        end = journal.find_end(folder, state.journal_end)
    except journal.Broken as broken:
        if not state.cluster:
            raise Failure(_damage(folder, broken.offset)) from None
        end = None  # The cluster's log has whatever is lost here.
    if end is not None:
        return end
    if saved and not saved.clean and not state.cluster:
        raise Failure(
            f"The journal in {folder} is missing or cut short, and the server was not stopped "
            "cleanly, so its last writes are lost. Restore a backup into a new folder."
        )
    checkpoint.delete(folder)
    journal.delete(folder)
    return state.journal_end


def _damage(folder: Path, offset: int) -> str:
    return (
        f"The journal in {folder} is damaged at the offset {offset:x}, so the writes after it "
        "cannot be recovered here. Run `lodestore check --salvage`, or restore a backup."
    )
