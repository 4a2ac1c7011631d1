"""The history of effects: what the journal's frames hold, and how to find a revision among them.

A frame's payload is an `Entry` in MessagePack. The table `marks` is a sparse index of the journal: it
gives the offset of about one entry in each second, and in each 64 KiB. The history begins at the first
mark, so it is trimmed by deleting marks. Segments are deleted later, once no checkpoint needs them.
"""

import struct
from collections.abc import Iterator

import msgspec

from native.kernels import seal
from schemas.errors import Code, Problem
from storage.engine import journal
from storage.engine.effects import Effect, size_of
from storage.engine.environment import LmdbTransaction, after, damaged, unseal
from storage.engine.store import Snapshot, State
from storage.engine.tables import MARKS

#: A larger commit is cut into several entries, so that a reader can take it a little at a time.
ENTRY_BYTES = 64 << 10
_MARK_MS = 1000
_TRIM_STEP = 2000
_MARK = struct.Struct("<QQ")


class Entry(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """Some effects that have consecutive revisions."""

    #: The revision of the first effect.
    revision: int
    #: Milliseconds since 1970.
    time: int
    effects: list[Effect]
    #: In a cluster, these are the `State` fields of the same names, as of the end of the commit.
    position: int = 0
    chain: bytes = b""

    def split(self) -> "Iterator[Entry]":
        start = size = 0
        for end, effect in enumerate(self.effects, 1):
            size += size_of(effect)
            if size >= ENTRY_BYTES or end == len(self.effects):
                yield Entry(self.revision + start, self.time, self.effects[start:end])
                start, size = end, 0


encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Entry).decode


def extend(txn: LmdbTransaction, state: State, entry: Entry, payload: bytes) -> None:
    """Record that an entry, encoded as `payload`, is the journal's next frame."""
    offset = state.journal_end
    if (
        offset - state.marked_offset >= ENTRY_BYTES
        or abs(entry.time - state.marked_time) >= _MARK_MS
        or offset == state.journal_start
    ):
        key = entry.revision.to_bytes(8)
        txn.put(MARKS, key, seal(_MARK.pack(offset, entry.time), key))
        state.marked_offset, state.marked_time = offset, entry.time
    state.journal_end = offset + len(payload) + journal.FRAME_BYTES


def marks(txn: LmdbTransaction) -> Iterator[tuple[int, tuple[int, int]]]:
    """Yield each mark's revision, with its offset and its time."""
    for key, value in txn.scan(MARKS, b"", after(b"")):
        yield int.from_bytes(key), _MARK.unpack(unseal(value, MARKS, key))


def trim(txn: LmdbTransaction, state: State, offset: int, time: float) -> bool:
    """Forget some of the entries before an offset or a time, and return whether there were any."""
    old: list[int] = []
    start, trimmed = state.journal_end, state.revision
    for revision, (marked_offset, marked_time) in marks(txn):
        if len(old) == _TRIM_STEP or (marked_offset >= offset and marked_time + _MARK_MS > time):
            start, trimmed = marked_offset, revision - 1
            break
        old.append(revision)
        state.trimmed_time = max(state.trimmed_time, marked_time + _MARK_MS)
    for revision in old:
        txn.delete(MARKS, revision.to_bytes(8))
    if old:
        state.journal_start, state.trimmed = start, trimmed
    return bool(old)


def forget(txn: LmdbTransaction, state: State) -> None:
    """Forget all the entries."""
    txn.clear(MARKS, b"")
    state.journal_start, state.trimmed = state.journal_end, state.revision
    state.trimmed_time = state.marked_time + _MARK_MS


def entries(snapshot: Snapshot, since: int, offset: int = 0) -> Iterator[tuple[Entry, int]]:
    """Yield each entry that has an effect after the revision `since`, and the offset that follows it.

    A caller that knows an offset at or before the first such entry can save the search for one.
    """
    state, folder = snapshot.load_state(), snapshot.store.environment.folder
    if since >= state.revision:
        return
    if since < state.trimmed:
        raise expired()
    try:
        for frame in journal.frames(folder, offset or _seek(snapshot, since), state.journal_end):
            entry = decode(frame.payload)
            if entry.revision + len(entry.effects) > since + 1:
                yield entry, frame.end
    except journal.Broken as broken:
        if broken.offset < min(journal.segments(folder), default=state.journal_end):
            raise expired() from None  # The writer has deleted it since the snapshot was taken.
        raise damaged(f"The journal at the offset {broken.offset:x}") from None


def expired(reason: str = "The log no longer reaches back to the token") -> Problem:
    detail = f"{reason}: listen with no token, then read the collection again."
    return Problem(Code.TOKEN_EXPIRED, detail)


def _seek(snapshot: Snapshot, since: int) -> int:
    for key, value in snapshot.txn.scan(MARKS, b"", (since + 2).to_bytes(8), reverse=True):
        return int(_MARK.unpack(unseal(value, MARKS, key))[0])
    raise damaged("The index of the journal")
