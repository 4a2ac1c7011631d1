"""The only Python module that calls LMDB. Kernels call it through `LmdbTransaction.for_kernels`.

Transactions return views of LMDB's memory map. A view becomes invalid when its transaction ends, or
when a write transaction makes its next change. So a view is used or copied at once, and no view is
returned from `storage`.
"""

import errno
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, cast

import lmdb
import msgspec

from native import kernels
from native.kernels import is_sound, seal
from schemas.errors import Code, Failure, Problem
from storage.engine import disk, tables
from storage.engine.overlay import Overlay
from storage.engine.pages import PageFault, page_faults
from storage.engine.tables import Table

FORMAT = 2
DATA_FILE = "data.mdb"
LOCK_FILE = "lock.mdb"
#: A subfolder whose name starts so is temporary, and is deleted if it is found at a start.
DRAFT_PREFIX = "draft-"
#: The map reserves address space, not disk, and the file grows as it fills. The map is large from
#: the start because resizing it would invalidate the open read transactions.
DEFAULT_MAP_BYTES = 1 << 40
MAX_KEY_BYTES = 511
_MAX_READERS = 4096
_NO_ROOM = (errno.EIO, errno.EDQUOT, errno.EFBIG)
#: LMDB raises BadTxnError for every use of a transaction that has already met a damaged page.
_SIGNS_OF_DAMAGE = lmdb.CorruptedError, lmdb.PageNotFoundError, lmdb.InvalidError, lmdb.BadTxnError

#: Each of these is called whenever this process comes upon damage.
damage_listeners: list[Callable[[], None]] = []


class OlderFormat(Failure):
    """The data is sound, but `storage/admin/migration.py` must convert it before it is used."""


class Stamp(msgspec.Struct, frozen=True):
    """Identifies one state of the catalog, so that a reader knows when its copy is stale."""

    #: A random name for the data's history. A restore picks a new one, because the revisions that
    #: follow it have been used before.
    epoch: str
    revision: int

    @classmethod
    def new(cls, revision: int) -> "Stamp":
        return cls(secrets.token_hex(4), revision)


class Environment:
    """An open data folder. A process may have only one for each folder."""

    def __init__(
        self,
        folder: Path,
        map_bytes: int = DEFAULT_MAP_BYTES,
        read_ahead: bool = True,
        format: int = FORMAT,
    ) -> None:
        """Open the data file in `folder`, which must have the given format.

        A server turns `read_ahead` off, because its reads are random. Once the data outgrew the
        memory, the operating system's read-ahead would evict hundreds of pages for each one wanted.
        """
        self.folder = folder
        self.map_bytes = map_bytes
        require_data(folder)
        try:
            with ExitStack() as unless_opened:
                self._lmdb = unless_opened.enter_context(_open(folder, map_bytes, read_ahead))
                self._lmdb.reader_check()
                _check_length(self._lmdb, folder / DATA_FILE)
                _check_format(self._lmdb, folder, format)
                names = tables.BY_FORMAT[format]
                self._handles = {name: self._lmdb.open_db(name, create=False) for name in names}
                unless_opened.pop_all()
        except lmdb.Error as error:
            raise Failure(
                f"Cannot open the data in {folder} ({error}); if it is damaged, restore a backup."
            ) from None
        self._tables = kernels.Tables(dict.fromkeys(tables.ALL) | self._handles, _translate)
        #: This returns about how many bytes of pages have been changed since it was last called.
        self.take_written = self._tables.take_written
        self.page_bytes: int = self._lmdb.stat()["psize"]

    @staticmethod
    def create(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> None:
        """Make an empty data file. It is renamed into place, so a crash leaves no partial file."""
        draft = folder / "new.mdb"
        draft.unlink(missing_ok=True)
        try:
            with _open(draft, map_bytes, alone=True) as new:
                handles = {name: new.open_db(name) for name in tables.ALL}
                with new.begin(handles[tables.META], write=True) as txn:
                    txn.put(b"format", seal(b"%d" % FORMAT))
                    txn.put(b"catalog", seal(msgspec.msgpack.encode(Stamp.new(0))))
                    txn.put(b"state", seal(msgspec.msgpack.encode({})))
        except lmdb.Error as error:
            raise Failure(f"Cannot create the data file in {folder}: {error}.") from None
        disk.sync_path(draft)
        draft.rename(folder / DATA_FILE)
        disk.sync_path(folder)

    def begin(self, write: bool = False) -> "LmdbTransaction":
        try:
            return LmdbTransaction(
                self._lmdb.begin(None, None, write, True), self._handles, self._tables
            )
        except lmdb.Error as error:
            raise _translate(error) from None

    def last_commit(self) -> int:
        return self._lmdb.info()["last_txnid"]

    def length(self) -> int:
        """Return how many bytes of the map have ever been used."""
        return (self._lmdb.info()["last_pgno"] + 1) * self.page_bytes

    def copy(self, descriptor: int) -> None:
        """Write one snapshot to a file, without the free pages."""
        try:
            self._lmdb.copyfd(descriptor, compact=True)
        except lmdb.Error as error:
            raise _translate(error) from None

    def pad(self) -> None:
        """Extend the data file to the length that LMDB records for it.

        LMDB does not write trailing pages that are already free, so the file can look truncated.
        """
        file, needed = self.folder / DATA_FILE, self.length()
        if file.stat().st_size < needed:
            os.truncate(file, needed)

    def page_faults(self, pause: Callable[[], None] = lambda: None) -> list[PageFault]:
        """Verify every page, while a writer may be running."""
        file = self.folder / DATA_FILE
        # The snapshot keeps pages from being reused. A root page may be read while it is being
        # written, so a fault counts only if a second pass finds one too.
        with self._lmdb.begin():
            return page_faults(file, pause=pause) and page_faults(file, pause=pause)

    def release_dead_readers(self) -> None:
        """Clear the reader slots of killed processes, which keep old pages from being reused."""
        self._lmdb.reader_check()

    def close(self) -> None:
        self._lmdb.close()


class LmdbTransaction:
    """A read or write transaction over all the tables, which raises LMDB's errors as Problems."""

    __slots__ = ("_handles", "_tables", "_txn", "abort", "id")

    def __init__(
        self, txn: "lmdb.Transaction[memoryview]", handles: dict[Table, Any], tables: kernels.Tables
    ) -> None:
        self._txn = txn
        self._handles = handles
        self._tables = tables
        self.abort = txn.abort
        self.id = txn.id

    def buffered(self) -> "LmdbTransaction":
        """Return a transaction that reads from this one, and keeps its own changes in memory."""
        return LmdbTransaction(cast(Any, Overlay(self._txn)), self._handles, self._tables)

    def for_kernels(self) -> kernels.LmdbAccess:
        return kernels.LmdbAccess(self._txn, self._tables)

    def view(self, table: Table, key: bytes) -> memoryview | None:
        try:
            return self._txn.get(key, None, self._handles[table])
        except lmdb.BadValsizeError:
            return None  # The key is too long to have been stored.
        except lmdb.Error as error:
            raise _translate(error) from None

    def get(self, table: Table, key: bytes) -> bytes | None:
        """Return the value under a key, after verifying and removing its checksum."""
        value = self.view(table, key)
        return None if value is None else unseal(value, table, key)

    def require(self, table: Table, key: bytes) -> bytes:
        """Do as `get` does, for an entry that must exist."""
        return unseal(self.view(table, key), table, key)

    def scan(
        self, table: Table, low: bytes, high: bytes, reverse: bool = False
    ) -> Iterator[tuple[bytes, memoryview]]:
        """Yield the entries with `low <= key < high`."""
        try:
            cursor = self._txn.cursor(self._handles[table])
            if reverse:
                if _seek_before(cursor, high):
                    for view, value in cursor.iterprev():
                        if (key := view.tobytes()) < low:
                            return
                        yield key, value
            elif _seek(cursor, low):
                for view, value in cursor.iternext():
                    if (key := view.tobytes()) >= high:
                        return
                    yield key, value
        except lmdb.Error as error:
            raise _translate(error) from None

    def used_bytes(self) -> int:
        """Return the number of bytes that the tables' pages occupy."""
        try:
            stats = list(map(self._txn.stat, self._handles.values()))
        except lmdb.Error as error:
            raise _translate(error) from None
        return sum(
            s["psize"] * (s["branch_pages"] + s["leaf_pages"] + s["overflow_pages"]) for s in stats
        )

    def put(self, table: Table, key: bytes, value: bytes | bytearray, last: bool = False) -> None:
        """Store a value. `last` promises that the key is the table's greatest, to fill pages whole."""
        self._tables.note_write(len(value))
        try:
            self._txn.put(key, value, True, True, last, self._handles[table])
        except lmdb.Error as error:
            raise _translate(error) from None

    def delete(self, table: Table, key: bytes) -> None:
        self._tables.note_write(0)
        try:
            self._txn.delete(key, b"", self._handles[table])
        except lmdb.Error as error:
            raise _translate(error) from None

    def clear(self, table: Table, prefix: bytes, limit: int | None = None) -> int:
        """Delete up to `limit` entries under a prefix, and return how many were deleted."""
        keys = [key for key, _ in islice(self.scan(table, prefix, after(prefix)), limit)]
        for key in keys:
            self.delete(table, key)
        return len(keys)

    def commit(self) -> None:
        """Make the changes visible to readers. Only a checkpoint makes them durable."""
        try:
            self._txn.commit()
        except lmdb.Error as error:
            raise _translate(error) from None


def after(prefix: bytes) -> bytes:
    """Return the least key above all that start with `prefix`."""
    stem = prefix.rstrip(b"\xff")
    return stem[:-1] + (stem[-1] + 1).to_bytes(1) if stem else b"\xff" * MAX_KEY_BYTES


def unseal(value: memoryview | None, table: Table, key: bytes) -> bytes:
    if value is None or not is_sound(value, key if table in tables.SEALED_WITH_KEYS else b""):
        raise damaged(f"The entry {key.hex()} of the table {table.decode()}")
    return value[:-4].tobytes()


def damaged(what: str) -> Problem:
    for listener in damage_listeners:
        listener()
    return Problem(Code.DAMAGED, f"{what} is damaged on disk.")


@contextmanager
def passing_damage() -> Iterator[list[Problem]]:
    """End the block quietly if it meets damage, and add that problem to the list that it is given.

    Every other problem is raised.
    """
    met: list[Problem] = []
    try:
        yield met
    except Problem as problem:
        if problem.code is not Code.DAMAGED:
            raise
        met.append(problem)


def _seek(cursor: "lmdb.Cursor[memoryview]", key: bytes) -> bool:
    """Move to the first entry at or above `key`, which may be longer than a stored one can be."""
    if len(key) <= MAX_KEY_BYTES:
        return cursor.set_range(key)
    cut = key[:MAX_KEY_BYTES]
    return cursor.set_range(cut) and (cursor.key() != cut or cursor.next())


def _seek_before(cursor: "lmdb.Cursor[memoryview]", key: bytes) -> bool:
    return cursor.prev() if _seek(cursor, key) else cursor.last()


def _open(
    path: Path, map_bytes: int, read_ahead: bool = True, alone: bool = False
) -> lmdb.Environment:
    """Open LMDB. With `alone`, `path` is a file that no other process uses, and has no lock."""
    try:
        return lmdb.open(
            str(path),
            map_size=map_bytes,
            subdir=not alone,
            lock=not alone,
            readahead=read_ahead,
            sync=False,
            mode=0o700,
            max_dbs=max(map(len, tables.BY_FORMAT.values())),
            max_readers=_MAX_READERS,
            max_spare_txns=4,
            lib_version=0,
        )
    except lmdb.MemoryError:
        raise Failure(
            f"Cannot reserve {map_bytes:,} bytes of address space for the data: lower the setting "
            "map_bytes, or raise `ulimit -v`."
        ) from None


def require_data(folder: Path) -> None:
    file = folder / DATA_FILE
    if not file.exists():
        raise Failure(f"{file.parent} holds no Lodestore data.")
    if file.stat().st_size == 0:  # LMDB would take it for a new database.
        raise Failure(
            f"{file} is empty: restore a backup into a new folder, or delete it to start anew."
        )


def _check_length(environment: lmdb.Environment, file: Path) -> None:
    """Refuse a truncated data file, since reading past its end would raise SIGBUS.

    An undamaged file can also be short, if a crash came before `Environment.pad`. So a short file
    is refused only if its pages fail verification.
    """
    needed = _length(environment)
    if (size := file.stat().st_size) < needed:
        with environment.begin():
            if not page_faults(file):
                return
        raise Failure(
            f"{file} is cut short, at {size} of {needed} bytes: restore a backup into a new folder."
        )


def _length(environment: lmdb.Environment) -> int:
    return (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]


def _check_format(environment: lmdb.Environment, folder: Path, wanted: int) -> None:
    with environment.begin() as txn:
        known = txn.get(tables.META) is not None
    stored = None
    if known:
        with environment.begin(environment.open_db(tables.META)) as txn:
            stored = txn.get(b"format")
    if stored is None or not is_sound(stored):
        raise Failure(f"The data in {folder} is not Lodestore's, or is damaged: restore a backup.")
    if (version := int(stored[:-4])) > FORMAT:
        raise Failure(
            f"The data in {folder} has format {version}, and this Lodestore reads up to format "
            f"{FORMAT}: upgrade Lodestore."
        )
    if version != wanted:
        raise OlderFormat(f"The data in {folder} has format {version}, and must be migrated first.")


def _translate(error: Exception) -> Problem:
    match error:
        case lmdb.MapFullError():
            return Problem(Code.DISK_FULL, "The data has reached the map_bytes setting.")
        case lmdb.ReadersFullError():
            return Problem(Code.OVERLOADED, "Too many queries are running; try again.")
    if isinstance(error, _SIGNS_OF_DAMAGE):
        return damaged("A page of the data file")
    # A write that the disk cuts short surfaces as EIO, not ENOSPC.
    if isinstance(error, lmdb.DiskError) or getattr(error, "code", 0) in _NO_ROOM:
        return Problem(Code.DISK_FULL, f"The disk is full, or refused the write ({error}).")
    return Problem(Code.INTERNAL, f"LMDB failed: {error}.")
