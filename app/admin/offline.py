"""These commands work on a data folder from outside a server: restore, check, repair, salvage, compact.

A new data file is always written under another name and renamed once it is on disk, so each of
these commands can be interrupted safely.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from app.admin import drafts
from app.admin.folder import filling, is_locked, locked, open_for_writing, structural_faults
from schemas.errors import Failure, Problem
from schemas.placement import IN_MAIN
from storage.admin import checker, migration, scrub
from storage.admin import salvage as salvaging
from storage.admin.archive import Unwrapper
from storage.engine import journal, locks, tables
from storage.engine.catalog import save_stamp
from storage.engine.effects import Define, Note, SetAtlas
from storage.engine.environment import (
    DATA_FILE,
    DEFAULT_MAP_BYTES,
    DRAFT_PREFIX,
    Environment,
    OlderFormat,
    Stamp,
    require_data,
)
from storage.engine.store import Store
from storage.write import checkpoint, maintenance
from storage.write.limits import Limits
from storage.write.store import WritableStore
from storage.write.transaction import WriteTransaction

_READ_BYTES = 1 << 20


def restore(backup: Path, folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> list[str]:
    """Restore a backup. If it is of just one group, return the collections that it has only part of."""
    with filling(folder, "restore") as new:
        unwrapper = Unwrapper(str(backup))
        with (new / DATA_FILE).open("wb") as file:
            file.writelines(unwrapper.unwrap(_parts(backup)))
        unwrapper.separate(new)
        with closing(_open(new, map_bytes)) as store, store.begin() as transaction:
            incomplete = _leave_groups(transaction)
            # The restored database will reuse revision numbers for different changes. A new epoch
            # (the random id in every ETag and resume token) keeps the old ones from matching.
            save_stamp(transaction.txn, Stamp.new(transaction.catalog.stamp.revision))
            transaction.state = replace(transaction.state, cluster="", position=0, chain=b"")
            store.commit(transaction)
    return incomplete


def _leave_groups(transaction: WriteTransaction) -> list[str]:
    catalog = transaction.catalog
    if not catalog.atlas:
        return []
    transaction.apply(SetAtlas(None))
    for key, _ in list(locks.notes(transaction.txn)):
        transaction.apply(Note(key, None))
    for collection in catalog.kept.values():
        transaction.apply(Define(replace(collection.definition, spread=IN_MAIN)))
    return sorted(
        name for name, it in catalog.live.items() if it.definition.spread.holders != [catalog.group]
    )


def compact(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> tuple[int, int]:
    """Rewrite the data file without its free pages, and return its size before and after."""
    require_data(folder)
    before = (folder / DATA_FILE).stat().st_size
    with locked(folder):
        _open(folder, map_bytes).close()
        if faults := structural_faults(folder):
            raise Failure(f"{faults[0]} Run `lodestore check --repair`.")
        with drafts.draft(folder) as new:
            with (
                closing(Environment(folder, map_bytes)) as environment,
                (new / DATA_FILE).open("wb") as file,
            ):
                environment.copy(file.fileno())
            if faults := structural_faults(new):
                raise Failure(f"{faults[0]} Nothing was changed.")
            drafts.install_data(new, folder)
    return before, (folder / DATA_FILE).stat().st_size


def check(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> Iterator[str]:
    """Verify a data folder, and yield a sentence for each fault that is found.

    A folder that was not closed cleanly is recovered first, if its pages are sound. One of an older
    format is left as it is, and a migrated copy of it is checked.
    """
    require_data(folder)
    if is_locked(folder):
        yield from _check(folder, map_bytes, running=True)
        return
    with locked(folder):
        if checkpoint.is_unclean(folder):
            checkpoint.roll_back(folder)
            if not structural_faults(folder):  # A recovery would write to the damaged pages.
                _open(folder, map_bytes).close()
        yield from _check(folder, map_bytes, running=False)


def _check(folder: Path, map_bytes: int, running: bool) -> Iterator[str]:
    # LMDB would follow a damaged page wherever it points, so the pages are checked first.
    if not running and (faults := structural_faults(folder)):
        yield from faults
        return
    try:
        with closing(Store(folder, map_bytes)) as store:
            if running and (found := store.environment.page_faults()):
                yield from (f"{folder / DATA_FILE} is damaged. {fault.detail}" for fault in found)
                return
            with store.snapshot() as snapshot:
                yield from checker.check(snapshot)
    except OlderFormat:
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as copy:
            migration.migrate(folder, Path(copy), map_bytes, lambda percent: None)
            yield from _check(Path(copy), map_bytes, running=False)
    except Problem as problem:
        yield problem.detail


def repair(folder: Path, map_bytes: int = DEFAULT_MAP_BYTES) -> Iterator[str]:
    """Mend whatever can be mended with no loss, and yield a sentence for each thing that is done.

    Indexes are rebuilt in place. If any damage is left, the data file is written anew.
    """
    require_data(folder)
    with locked(folder):
        if salvaging.is_clustered(folder):
            raise Failure(f"{folder} belongs to a cluster: empty it, and it fetches a peer's copy.")
        with suppress(Problem, Failure):
            checkpoint.roll_back(folder)
            if not structural_faults(folder):
                with closing(_open(folder, map_bytes)) as store:
                    yield from _mend_in_place(store)
                if not any(_check(folder, map_bytes, running=False)):
                    return
        with drafts.draft(folder) as new:
            notes: list[str] = []
            if not salvaging.salvage(folder, new, map_bytes, notes.append):
                yield "A repair would lose data. `--salvage` saves the rest, and names what is lost."
                return
            drafts.install_data(new, folder)
            journal.delete(folder)
        yield from notes
        yield "Wrote the data file anew."


def salvage(
    folder: Path, new: Path, tell: Callable[[str], None], map_bytes: int = DEFAULT_MAP_BYTES
) -> bool:
    """Copy what is sound into a new folder, and return whether nothing was lost."""
    require_data(folder)
    with locked(folder), filling(new, "salvage") as draft:
        return salvaging.salvage(folder, draft, map_bytes, tell)


def _open(folder: Path, map_bytes: int) -> WritableStore:
    return open_for_writing(folder, Limits(), map_bytes)


def _mend_in_place(store: WritableStore) -> Iterator[str]:
    """Mend what the scrub finds, and then rebuild each index that disagrees with sound records."""
    with store.snapshot() as snapshot:
        faults = list(scrub.faults(snapshot))
    for fault in faults:
        if fault.spot.table != tables.INDEXES:
            scrub.mend(store, fault.spot, faults)
    _settle(store)
    with store.begin() as transaction:
        if any(fault.spot.table != tables.INDEXES for fault in scrub.faults(transaction)):
            return
        rebuilt = []
        for collection in transaction.catalog.live.values():
            records = transaction.records(collection)
            for index in records.indexes():
                if any(checker.check_index(records, index)):
                    records.start_rebuilding((tables.INDEXES, index.definition.number))
                    records.kernel.flush()
                    rebuilt.append(f"{index.definition.name} of {collection.name}")
        store.commit_local(transaction)
    _settle(store)
    yield from (f"Rebuilt the index {index}." for index in rebuilt)


def _settle(store: WritableStore) -> None:
    while maintenance.step(store, with_effects=False):
        store.tick()


def _parts(backup: Path) -> Iterator[bytes]:
    try:
        with backup.open("rb") as file:
            yield from iter(partial(file.read, _READ_BYTES), b"")
    except OSError as error:
        raise Failure(f"Cannot read {backup}: {error.strerror}.") from None
