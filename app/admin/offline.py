"""These commands work on a data folder from outside a server: restore, check, repair and compact.

A new data file is always written under another name and renamed once it is on disk, so each of
these commands can be interrupted safely.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from app.admin.folder import is_locked, locked
from schemas.errors import Failure, Problem
from schemas.indexes import IndexDefinition
from storage.admin import archive, checker
from storage.engine.catalog import Stamp, save_stamp
from storage.engine.environment import DATA_FILE, Environment, page_faults, sync_folder
from storage.engine.index import indexes_of
from storage.engine.store import Store
from storage.write import batch
from storage.write.commands import Command
from storage.write.commands.indexes import DeclareIndex, DropIndex, PublishIndex
from storage.write.commands.target import Target
from storage.write.index_builder import IndexBuilder
from storage.write.limits import Limits
from storage.write.outcomes import Result, result_of
from storage.write.transaction import WriteTransaction

_READ_BYTES = 1 << 20
_DRAFT = "draft-"
#: A folder still counts as empty if it holds only entries whose names start with one of these. An
#: earlier attempt, or the file system itself, may have left them there.
_HARMLESS = ("lodestore.lock", "lost+found", _DRAFT)


def restore(backup: Path, folder: Path) -> None:
    _require_empty(folder)
    for _ in _contents(backup):  # Verify the whole backup before touching the folder.
        pass
    with locked(folder), draft(folder) as new:
        _require_empty(folder)
        with (new / DATA_FILE).open("wb") as file:
            file.writelines(_contents(backup))
        with (
            closing(Store(new)) as store,
            WriteTransaction(store, Limits(log_bytes=1 << 62)) as transaction,
        ):
            # The restored database will reuse revision numbers for different changes. A new epoch
            # (the random id in every ETag and resume token) keeps the old ones from matching.
            save_stamp(
                transaction.txn, Stamp(secrets.token_hex(4), transaction.catalog.stamp.revision)
            )
            transaction.state = replace(transaction.state, cluster="", position=0, chain=b"")
            transaction.commit()


def compact(folder: Path) -> tuple[int, int]:
    """Rewrite the data file without its free pages, and return its size before and after."""
    Environment(folder).close()  # Check for data first: locking would create a missing folder.
    before = (folder / DATA_FILE).stat().st_size
    with locked(folder), draft(folder) as new, closing(Environment(folder)) as environment:
        with (new / DATA_FILE).open("wb") as file:
            environment.copy(file.fileno())
        if faults := page_faults(new / DATA_FILE):
            raise Failure(f"The copy is not sound ({faults[0]}), so nothing was changed.")
    return before, (folder / DATA_FILE).stat().st_size


def check(folder: Path) -> Iterator[str]:
    """Verify a data folder, and yield a sentence for each fault that is found."""
    file = folder / DATA_FILE
    # LMDB would follow a damaged page wherever it points, so the pages are checked first.
    running = is_locked(folder)
    if file.is_file() and file.stat().st_size and not running and (faults := page_faults(file)):
        yield from (f"{file} is damaged or cut short: {fault}." for fault in faults)
        return
    try:
        with closing(Store(folder)) as store, store.snapshot() as snapshot:
            # The open snapshot stops the writer from reusing its pages. The file may still grow
            # during the check, so a fault counts only if a second check finds one too.
            if running:
                faults = page_faults(file) and page_faults(file)
                yield from (f"{file} is damaged: {fault}." for fault in faults)
            yield from checker.check(snapshot)
    except Problem as problem:
        yield problem.detail


def repair(folder: Path) -> Iterator[str]:
    """Rebuild each index that disagrees with its collection's records, and yield its name."""
    Environment(folder).close()
    with locked(folder), closing(Store(folder)) as store:
        if page_faults(folder / DATA_FILE):
            return
        with store.snapshot() as snapshot:
            if snapshot.load_state().cluster:
                raise Failure(
                    f"{folder} belongs to a cluster: empty it, and it fetches a peer's copy."
                )
            broken = [
                (Target(collection.name, collection.id), index.definition)
                for collection in snapshot.catalog.live.values()
                for index in indexes_of(snapshot.records(collection))
                if any(checker.check_index(snapshot.records(collection), index))
            ]
        for target, index in broken:
            _rebuild(store, target, replace(index, number=0))
            yield f"{index.name} of {target.name}"


def _rebuild(store: Store, target: Target, index: IndexDefinition) -> None:
    def run(command: Command) -> Result:
        return result_of(*batch.run(store, Limits(), [batch.WriteRequest(command)]))

    run(DropIndex(target.name, index.name))
    if (number := run(DeclareIndex(target, index)).building) is not None:
        index = replace(index, number=number, state="building")
        builder = IndexBuilder(target, index)
        while not builder.done:
            with store.snapshot() as snapshot:
                builder.read(snapshot)
            for command in builder.commands():
                run(command)
        run(PublishIndex(target, index))


def _contents(backup: Path) -> Iterator[bytes]:
    try:
        with backup.open("rb") as file:
            yield from archive.unwrap(iter(partial(file.read, _READ_BYTES), b""), str(backup))
    except OSError as error:
        raise Failure(f"Cannot read {backup}: {error.strerror}.") from None


def _require_empty(folder: Path) -> None:
    if folder.is_dir() and any(not entry.name.startswith(_HARMLESS) for entry in folder.iterdir()):
        raise Failure(
            f"{folder} is not empty, and a restore overwrites nothing: name a new folder."
        )


@contextmanager
def draft(folder: Path) -> Iterator[Path]:
    """Yield a temporary folder to write a data file in. That file then replaces the real one."""
    for abandoned in folder.glob(f"{_DRAFT}*"):
        shutil.rmtree(abandoned)
    try:
        with TemporaryDirectory(prefix=_DRAFT, dir=folder) as name:
            yield Path(name)
            file = Path(name, DATA_FILE)
            file.chmod(0o600)
            with file.open("rb") as written:
                os.fsync(written.fileno())
            (folder / "lock.mdb").unlink(missing_ok=True)
            file.replace(folder / DATA_FILE)
            sync_folder(folder)
    except OSError as error:
        raise Failure(f"Cannot write in {folder}: {error.strerror}; nothing was changed.") from None
