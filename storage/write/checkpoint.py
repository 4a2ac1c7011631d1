"""Checkpoints: the states of LMDB that are safe on disk, although its commits are not synced.

LMDB never overwrites a page that is in use. A commit writes new pages, and then one of the two *root
pages* at the start of the file. After a power cut, any mix of the unsynced pages may be on disk, so
the roots may lead to garbage. A checkpoint keeps one older state whole:

1. The writer opens a snapshot, the *pin*, and copies the two roots. While the pin is open, LMDB reuses
   none of that state's pages.
2. The journal and the data file are synced.
3. The roots are saved in the file `checkpoint`, which is synced.
4. Only then is the previous checkpoint's pin closed.

Steps 2 and 3 run in a thread, while commits go on. After an unclean stop, `roll_back` writes the saved
roots back, which returns LMDB to the checkpoint. The journal has every commit since.

The file holds two copies of a sealed `Saved` in MessagePack, each after its length in two bytes, at
the offsets 0 and 4096. They are written and synced in turn. So a torn write leaves the other copy,
whose pin is still open, and later damage to one copy leaves an equal one.
"""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

import msgspec

from native.kernels import is_sound, seal
from schemas.errors import Failure, Problem
from storage.engine import disk
from storage.engine.environment import DATA_FILE, FORMAT, LOCK_FILE, Environment, LmdbTransaction
from storage.engine.journal import Journal
from storage.engine.store import State, load_state

FILE = "checkpoint"

_COPIES = (0, 4096)
#: LMDB uses only the start of a root page.
_ROOT_BYTES = 256
#: Recovery applies the commits of about this many seconds, plus those made during a checkpoint.
_INTERVAL_SECONDS = 5
_IDLE_SECONDS = 0.5
#: Commits wait for a running checkpoint once this many times the limit of pages has piled up.
_PILE_FACTOR = 2


class Saved(msgspec.Struct):
    format: int
    #: True if nothing has been written since. The data file is then whole as it stands.
    clean: bool
    page_bytes: int
    roots: list[bytes]


class _Pin(NamedTuple):
    txn: LmdbTransaction
    state: State


def load(folder: Path) -> Saved | None:
    """Return a folder's checkpoint. A new, restored or compacted folder has none."""
    try:
        content = (folder / FILE).read_bytes()
    except FileNotFoundError:
        return None
    for at in _COPIES:
        sealed = content[at + 2 :][: int.from_bytes(content[at : at + 2], "little")]
        if is_sound(sealed) and len(sealed) > 4:
            return msgspec.msgpack.decode(sealed[:-4], type=Saved)
    raise Failure(
        f"{folder / FILE} is damaged. If the machine has not lost power or crashed since the server "
        "last ran, delete that file. Otherwise run `lodestore check --salvage`."
    )


def is_unclean(folder: Path) -> bool:
    """Return whether the folder needs a recovery, because it was not closed cleanly."""
    saved = load(folder)
    return saved is not None and not saved.clean


def roll_back(folder: Path) -> None:
    """Return the data file to its checkpoint, unless it was closed cleanly. It must not be open."""
    saved, file = load(folder), folder / DATA_FILE
    if saved is None or saved.clean or saved.format > FORMAT:
        return
    if file.exists() and file.stat().st_size >= 2 * saved.page_bytes:
        # A stray reader may keep the lock file alive, with the number of a later commit in it.
        (folder / LOCK_FILE).unlink(missing_ok=True)
        with file.open("r+b") as data:
            for number, root in enumerate(saved.roots):
                disk.write_at(data.fileno(), root, number * saved.page_bytes)


def has_flipped_roots(folder: Path) -> bool:
    """Return whether the root pages have changed since a clean close, by less than a commit would."""
    saved = load(folder)
    if saved is None or not saved.clean or saved.format > FORMAT:
        return False
    with (folder / DATA_FILE).open("rb") as data:
        roots = _read_roots(data.fileno(), saved.page_bytes)
    now, before = (int.from_bytes(b"".join(each)) for each in (roots, saved.roots))
    return (now ^ before).bit_count() in (1, 2)


def _read_roots(descriptor: int, page_bytes: int) -> list[bytes]:
    return [os.pread(descriptor, _ROOT_BYTES, number * page_bytes) for number in range(2)]


def delete(folder: Path) -> None:
    """Delete the checkpoint, as must be done before the data file is replaced."""
    if (folder / FILE).exists():
        if (folder / DATA_FILE).exists():
            disk.sync_path(folder / DATA_FILE)
        (folder / FILE).unlink()
        disk.sync_path(folder)


class Checkpointer:
    """Takes the writer's checkpoints. It takes the first as it is made, before anything is written."""

    def __init__(self, environment: Environment, journal: Journal) -> None:
        self._environment = environment
        self._journal = journal
        self._data = os.open(environment.folder / DATA_FILE, os.O_RDONLY)
        self._thread = ThreadPoolExecutor(1)
        self._running: tuple[_Pin, Future[None]] | None = None
        self._pin: _Pin | None = None
        #: About how many bytes of pages have been written since the last checkpoint began.
        self._piled = 0
        self._began = self._committed = monotonic()
        self.take()

    @property
    def durable(self) -> State:
        """The state that recovery would start from."""
        assert self._pin is not None
        return self._pin.state

    def note_commit(self, page_bytes: int, limit: int) -> None:
        """Count the pages that a commit wrote. A checkpoint begins when they pass `limit`."""
        self._piled += page_bytes
        self._committed = monotonic()
        if self._running and (self._running[1].done() or self._piled > _PILE_FACTOR * limit):
            self._finish()
        if not self._running and (
            self._piled > limit or self._committed > self._began + _INTERVAL_SECONDS
        ):
            self._try_to_begin()

    def tick(self) -> None:
        """Finish a checkpoint that has been saved, and begin one if the writer has gone idle."""
        if self._running and self._running[1].done():
            self._finish()
        if self._piled and not self._running and monotonic() > self._committed + _IDLE_SECONDS:
            self._try_to_begin()

    def take(self, clean: bool = False) -> None:
        """Take a checkpoint of the latest commit, and wait for it."""
        self._finish()
        self._begin(clean)
        self._finish()

    def close(self) -> None:
        self._thread.shutdown()
        os.close(self._data)

    def _try_to_begin(self) -> None:
        with suppress(Problem):  # If no slot is free for the pin, the next call tries again.
            self._begin()

    def _begin(self, clean: bool = False) -> None:
        environment = self._environment
        environment.pad()
        txn, size = environment.begin(), environment.page_bytes
        roots = _read_roots(self._data, size)
        saving = self._thread.submit(self._save, Saved(FORMAT, clean, size, roots))
        self._running = _Pin(txn, load_state(txn)), saving
        self._piled, self._began = 0, monotonic()

    def _finish(self) -> None:
        if self._running:
            pin, saving = self._running
            saving.result()  # A failure stays in `_running`, so that it is never retried.
            if self._pin:
                self._pin.txn.abort()
            self._pin, self._running = pin, None

    def _save(self, saved: Saved) -> None:
        folder = self._environment.folder
        self._journal.sync()
        disk.sync(self._data, folder / DATA_FILE)
        sealed = seal(msgspec.msgpack.encode(saved))
        is_new = not (folder / FILE).exists()
        path = folder / (f"{FILE}.new" if is_new else FILE)
        try:
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                for at in _COPIES:
                    disk.write_at(descriptor, len(sealed).to_bytes(2, "little") + sealed, at)
                    disk.sync(descriptor, path)
            finally:
                os.close(descriptor)
            if is_new:
                path.rename(folder / FILE)
                disk.sync_path(folder)
        except OSError as error:
            raise Failure(f"Cannot write {path}: {error.strerror}.") from None
