"""The log of effects: a table bounded by age and size, which commits together with the data."""

from collections.abc import Iterator

import msgspec

from native.kernels import seal
from storage.engine.effects import Effect, adds_data, size_of
from storage.engine.environment import LmdbTransaction, after, unseal
from storage.engine.tables import LOG

#: LMDB needs a run of free pages for each value, and long runs are scarce.
_ENTRY_BYTES = 60_000
#: A full disk may have no run of free pages, and deletes must still be logged. So effects that add
#: no data are logged in entries of about one page.
_PAGE_ENTRY_BYTES = 3000


class LogEntry(msgspec.Struct, array_like=True):
    #: The revision of the first effect.
    revision: int
    #: Milliseconds since 1970.
    time: int
    effects: list[Effect]


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(LogEntry).decode


def append(txn: LmdbTransaction, revision: int, time: int, effects: list[Effect]) -> int:
    """Append effects whose revisions start at `revision`, and return the bytes added."""
    limit = _ENTRY_BYTES if adds_data(effects) else _PAGE_ENTRY_BYTES
    added = start = size = 0
    for end, effect in enumerate(effects, 1):
        size += size_of(effect)
        if size >= limit or end == len(effects):
            value = seal(_encode(LogEntry(revision + start, time, effects[start:end])))
            txn.put(LOG, (revision + end - 1).to_bytes(8), value)
            added, start, size = added + len(value), end, 0
    return added


def entries(txn: LmdbTransaction, since: int) -> Iterator[LogEntry]:
    """Yield the entries that hold effects after revision `since`."""
    for key, value in txn.scan(LOG, (since + 1).to_bytes(8), after(b"")):
        yield _decode(unseal(value, LOG, key))


def pop(txn: LmdbTransaction) -> tuple[int, int]:
    """Delete the oldest entry, and return its last revision and its bytes."""
    key, value = next(txn.scan(LOG, b"", after(b"")))
    size = len(value)
    txn.delete(LOG, key)
    return int.from_bytes(key), size
