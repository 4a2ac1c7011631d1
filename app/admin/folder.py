"""This module locks a data folder, and prepares the folder to be served."""

import fcntl
import logging
import shutil
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from app.admin import drafts
from app.settings import Settings
from schemas.errors import Failure, Problem
from schemas.geo import GEO
from storage.admin import migration
from storage.engine import disk, tables
from storage.engine.catalog import schema_bytes
from storage.engine.environment import DATA_FILE, DRAFT_PREFIX, FORMAT, require_data
from storage.engine.pages import PageFault, page_faults
from storage.write import batch, checkpoint, maintenance
from storage.write.commands.collections import Create
from storage.write.limits import Limits
from storage.write.store import WritableStore

#: The children of a server that was just killed hold the folder's lock for a moment longer.
_LOCK_WAIT_SECONDS = 1.5
#: A start spends at most this long on searching all the pages for faults.
_SEARCH_SECONDS = 0.5
_LOCK, _UNFINISHED = "lodestore.lock", "unfinished"
#: A spare writes in this file which group it has joined.
POST_FILE = "post.json"
#: A folder still counts as empty if it holds only entries whose names start with one of these. An
#: earlier attempt, or the file system itself, may have left them there.
_HARMLESS = (_LOCK, "lost+found", DRAFT_PREFIX, _UNFINISHED)
#: Every request depends on these small tables, so their pages are verified at each start.
_VITAL = (tables.META, tables.CATALOG, tables.TOTALS)
#: The first write to a new database creates the `geo` collection.
FIRST_REQUEST = batch.WriteRequest(Create("geo", schema_bytes(GEO)))

_logger = logging.getLogger("lodestore")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold the folder's lock, which child processes inherit."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (folder / _LOCK).open("a")
    except OSError as error:
        raise Failure(f"Cannot use {folder} as a data folder: {error.strerror}.") from None
    with lock:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while True:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise Failure(f"Another Lodestore is already using {folder}.") from None
                time.sleep(0.02)
        yield


@contextmanager
def filling(folder: Path, job: str) -> Iterator[Path]:
    """Yield a draft, whose data file then becomes that of a new or empty folder.

    If the job is killed, it leaves a mark, so that a server does not start a new database there.
    """
    _require_empty(folder, job)
    is_new, mark = not folder.exists(), folder / _UNFINISHED
    with locked(folder):
        _require_empty(folder, job)
        was_marked = mark.exists()
        try:
            with drafts.draft(folder) as new:
                mark.write_text(job)
                disk.sync_path(folder)
                yield new
                drafts.install_data(new, folder)
        except Failure:
            if is_new:
                shutil.rmtree(folder)
            elif not was_marked:
                mark.unlink(missing_ok=True)
            raise
        mark.unlink()


def _require_empty(folder: Path, job: str) -> None:
    if folder.is_dir() and any(not entry.name.startswith(_HARMLESS) for entry in folder.iterdir()):
        raise Failure(f"{folder} is not empty, and a {job} overwrites nothing: name a new folder.")


def is_locked(folder: Path) -> bool:
    """Return whether a server, or another command, is using the folder."""
    try:
        with (folder / _LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def structural_faults(folder: Path) -> list[str]:
    """Verify all the pages of a data file that nobody has open."""
    return _worded(folder, page_faults(folder / DATA_FILE))


def _faults_that_stop_a_start(folder: Path) -> list[str]:
    """Return the faults of the vital tables, or else the dangerous faults of the others.

    A fault is dangerous if it would crash a reader, or if a recovery would spread it by writing. In a
    file that is too large to search at once, only the vital tables are verified.
    """
    file, deadline = folder / DATA_FILE, time.monotonic() + _SEARCH_SECONDS

    def pause() -> None:
        if time.monotonic() > deadline:
            raise TimeoutError

    try:
        faults = page_faults(file, pause=pause)
    except TimeoutError:
        return _worded(folder, page_faults(file, _VITAL))
    if not faults:
        return _worded(folder, [])
    will_write = checkpoint.is_unclean(folder)
    dangerous = [it for it in faults if it.is_overrun or (will_write and not it.is_disorder)]
    return _worded(folder, page_faults(file, _VITAL) or dangerous)


def _worded(folder: Path, faults: list[PageFault]) -> list[str]:
    """Return a sentence for each fault. If there is none, the root pages may still be the wrong ones."""
    details = [fault.detail for fault in faults]
    if not details and checkpoint.has_flipped_roots(folder):
        details = ["Its root pages are not those that its checkpoint holds."]
    return [f"{folder / DATA_FILE} is damaged or cut short. {detail}" for detail in details]


def open_for_writing(folder: Path, limits: Limits, map_bytes: int) -> WritableStore:
    """Recover or migrate a folder if it needs that, and open it. The caller must hold its lock."""
    if (folder / _UNFINISHED).exists() and not (folder / DATA_FILE).exists():
        job = (folder / _UNFINISHED).read_text() or "restore"
        raise Failure(f"A {job} into {folder} did not finish: run the {job} again.")
    drafts.delete_abandoned(folder)
    checkpoint.roll_back(folder)
    if (folder / DATA_FILE).exists():
        require_data(folder)
        if faults := _faults_that_stop_a_start(folder):
            raise Failure(f"{faults[0]} Run `lodestore check --repair`, or restore a backup.")
    if (folder / DATA_FILE).exists() and migration.is_needed(folder, map_bytes):

        def progress(percent: int) -> None:
            _logger.warning("Migrating %s to format %d: %d%%.", folder, FORMAT, percent)

        with drafts.draft(folder) as new:
            progress(0)
            migration.migrate(folder, new, map_bytes, progress)
            drafts.install_journal(new, folder)  # Format 1 ignores it, so it can go first.
            drafts.install_data(new, folder)
    store = WritableStore(folder, limits, map_bytes)
    store.renew_epoch_if_relaxed()
    return store


def prepare(settings: Settings) -> None:
    """Check that the folder opens, and create the `geo` collection if the folder is new."""
    try:
        with closing(open_for_writing(settings.data, settings.limits, settings.map_bytes)) as store:
            with store.snapshot() as snapshot:
                state = snapshot.load_state()
            if settings.spare and state.revision and not (settings.data / POST_FILE).exists():
                raise Failure(
                    f"{settings.data} holds data, and a spare must start on an empty folder."
                )
            if settings.cluster:
                return  # In a cluster, every change must go through the cluster's log.
            if state.cluster:
                raise Failure(
                    f"{settings.data} belongs to a cluster: serve it with --cluster, or restore a "
                    "backup of it to make a single node."
                )
            maintenance.abandon_unfinished(store)
            if not state.revision:
                batch.run(store, FIRST_REQUEST)
    except Problem as problem:
        raise Failure(problem.detail) from None
