"""These commands work on a data folder from outside a server: restore, check, repair and compact.

A new data file is always written under another name and renamed once it is on disk, so each of
these commands can be interrupted safely.
"""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from app.admin import drafts
from app.admin.folder import filling, is_locked, locked, open_for_writing
from schemas.errors import Failure, Problem
from schemas.indexes import IndexDefinition
from storage.admin import checker, migration
from storage.admin.archive import Unwrapper
from storage.engine.catalog import save_stamp
from storage.engine.environment import (
    DATA_FILE,
    DEFAULT_MAP_BYTES,
    Environment,
    OlderFormat,
    Stamp,
    require_data,
)
from storage.engine.pages import page_faults
from storage.engine.store import Store
from storage.write import batch, checkpoint
from storage.write.commands import Command
from storage.write.commands.indexes import (
    DeclareIndex,
    DropIndex,
    FillIndex,
    PublishIndex,
    being_built,
)
from storage.write.commands.target import Target
from storage.write.limits import Limits
from storage.write.outcomes import Result
from storage.write.store import WritableStore

_READ_BYTES = 1 << 20


def restore(backup: Path, folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> None:
    with filling(folder, "restore") as new:
        unwrapper = Unwrapper(str(backup))
        with (new / DATA_FILE).open("wb") as file:
            file.writelines(unwrapper.unwrap(_parts(backup)))
        unwrapper.separate(new)
        with closing(_open(new, map_bytes)) as store, store.begin() as transaction:
            # The restored database will reuse revision numbers for different changes. A new epoch
            # (the random id in every ETag and resume token) keeps the old ones from matching.
            save_stamp(transaction.txn, Stamp.new(transaction.catalog.stamp.revision))
            transaction.state = replace(transaction.state, cluster="", position=0, chain=b"")
            store.commit(transaction)


def compact(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> tuple[int, int]:
    """Rewrite the data file without its free pages, and return its size before and after."""
    require_data(folder)
    before = (folder / DATA_FILE).stat().st_size
    with locked(folder):
        _open(folder, map_bytes).close()
        with drafts.draft(folder) as new:
            with (
                closing(Environment(folder, map_bytes)) as environment,
                (new / DATA_FILE).open("wb") as file,
            ):
                environment.copy(file.fileno())
            if faults := page_faults(new / DATA_FILE):
                raise Failure(f"The copy is not sound ({faults[0]}), so nothing was changed.")
            drafts.install_data(new, folder)
    return before, (folder / DATA_FILE).stat().st_size


def check(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> Iterator[str]:
    """Verify a data folder, and yield a sentence for each fault that is found.

    A folder that was not closed cleanly is recovered first. One of an older format is left as it is,
    and a migrated copy of it is checked.
    """
    require_data(folder)
    if is_locked(folder):
        yield from _check(folder, map_bytes, running=True)
        return
    with locked(folder):
        if (saved := checkpoint.load(folder)) and not saved.clean:
            _open(folder, map_bytes).close()
        yield from _check(folder, map_bytes, running=False)


def _check(folder: Path, map_bytes: int, running: bool) -> Iterator[str]:
    file = folder / DATA_FILE
    # LMDB would follow a damaged page wherever it points, so the pages are checked first.
    if not running and (faults := page_faults(file)):
        yield from (f"{file} is damaged or cut short: {fault}." for fault in faults)
        return
    try:
        with closing(Store(folder, map_bytes)) as store, store.snapshot() as snapshot:
            # The open snapshot stops the writer from reusing its pages. The file may still grow
            # during the check, so a fault counts only if a second check finds one too.
            if running:
                faults = page_faults(file) and page_faults(file)
                yield from (f"{file} is damaged: {fault}." for fault in faults)
            yield from checker.check(snapshot)
    except OlderFormat:
        with TemporaryDirectory(prefix=drafts.PREFIX, dir=folder) as copy:
            migration.migrate(folder, Path(copy), map_bytes, lambda percent: None)
            yield from _check(Path(copy), map_bytes, running=False)
    except Problem as problem:
        yield problem.detail


def repair(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> Iterator[str]:
    """Rebuild each index that disagrees with its collection's records, and yield its name."""
    require_data(folder)
    with locked(folder):
        checkpoint.roll_back(folder)
        if not page_faults(folder / DATA_FILE):
            with closing(_open(folder, map_bytes)) as store:
                for target, index in _broken_indexes(store):
                    _rebuild(store, target, replace(index, number=0))
                    yield f"{index.name} of {target.name}"


def _open(folder: Path, map_bytes: int) -> WritableStore:
    return open_for_writing(folder, Limits(), map_bytes)


def _broken_indexes(store: Store) -> list[tuple[Target, IndexDefinition]]:
    with store.snapshot() as snapshot:
        if snapshot.load_state().cluster:
            folder = store.environment.folder
            raise Failure(f"{folder} belongs to a cluster: empty it, and it fetches a peer's copy.")
        return [
            (Target(collection.name, collection.id), index.definition)
            for collection in snapshot.catalog.live.values()
            for index in snapshot.records(collection).indexes()
            if any(checker.check_index(snapshot.records(collection), index))
        ]


def _rebuild(store: WritableStore, target: Target, index: IndexDefinition) -> None:
    def run(command: Command) -> Result:
        return batch.run(store, batch.WriteRequest(command))

    run(DropIndex(target.name, index.name))
    if building := being_built(index, run(DeclareIndex(target, index))):
        start = b""
        while start := run(FillIndex(target, building, start)).document:
            pass
        run(PublishIndex(target, building))


def _parts(backup: Path) -> Iterator[bytes]:
    try:
        with backup.open("rb") as file:
            yield from iter(partial(file.read, _READ_BYTES), b"")
    except OSError as error:
        raise Failure(f"Cannot read {backup}: {error.strerror}.") from None
