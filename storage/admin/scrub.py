"""Verifying every checksum in short steps, and mending what needs nobody's decision.

Each step starts at a *spot*, and may have a snapshot of its own. A step that fails can be repeated, to
see whether its damage is still there.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from schemas.errors import Code, Problem
from schemas.extjson import show
from storage.engine import history, journal, tables
from storage.engine.environment import after, damaged, passing_damage, unseal
from storage.engine.records import END, Records
from storage.engine.store import Snapshot
from storage.engine.tables import Table
from storage.write import outcomes
from storage.write.store import WritableStore

#: These stand where a spot has the name of a table.
PAGES, JOURNAL, RECORDS = Table(b"pages"), Table(b"journal"), Table(b"records")

_STEP_BYTES, _STEP_ENTRIES = 1 << 20, 1000
_SHARED = (tables.META, tables.CATALOG, tables.TOTALS, tables.OUTCOMES, tables.MARKS, JOURNAL)
_TREES = (tables.KEYS, tables.SYMBOL_NUMBERS, tables.INDEXES)


class Spot(Struct, frozen=True):
    table: Table
    collection: int = 0
    #: The number of an index.
    number: int = 0
    #: A key, or a big-endian number or revision.
    start: bytes = b""


class Fault(Struct, frozen=True):
    spot: Spot
    #: This names the place, but no record, so it is fit for a log.
    detail: str
    #: How many numbers of records could not be read.
    records: int = 0


def first_spots(snapshot: Snapshot) -> list[Spot]:
    spots = [Spot(table) for table in _SHARED]
    for id, collection in snapshot.catalog.by_id.items():
        spots += [Spot(RECORDS, id), Spot(tables.SYMBOLS, id)]
        spots += [Spot(table, id, number) for table, number in collection.derived_trees]
    return spots


def faults(snapshot: Snapshot) -> Iterator[Fault]:
    """Take every step in one snapshot."""
    for first in first_spots(snapshot):
        spot: Spot | None = first
        while spot:
            fault, spot = step(snapshot, spot)
            yield from [fault] if fault else []


def step(snapshot: Snapshot, spot: Spot) -> tuple[Fault | None, Spot | None]:
    """Verify a little from a spot on. Return any fault, and the spot to go on from, if there is one."""
    fault, start = None, None
    with passing_damage() as damage:
        if spot.table == JOURNAL:
            start = _verify_history(snapshot, int.from_bytes(spot.start))
        elif spot.table in _SHARED:
            start = _verify_entries(snapshot, spot)
        elif (records := _records_at(snapshot, spot)) and spot.table == RECORDS:
            number, unreadable = records.mender.verify_records(_number(spot), _STEP_BYTES)
            start = None if number is None else number.to_bytes(8)
            if unreadable:
                fault = Fault(spot, records.collection.damaged("A record").detail, len(unreadable))
        elif records:
            start = _verify_part(records, spot)
    if damage:
        fault = Fault(spot, damage[0].detail)
    return fault, None if start is None else replace(spot, start=start)


def name_records(snapshot: Snapshot, fault: Fault) -> list[str]:
    """Return a sentence for each record that a fault affects, or else the fault's own."""
    if fault.records and (records := _records_at(snapshot, fault.spot)):
        try:
            found = records.mender.keys_of(_unreadable(records, fault.spot))
        except Problem:
            found = []
        if found:
            return [records.collection.damaged(key).detail for _, key in found]
    return [fault.detail]


def spoils_rebuilding(faults: Iterable[Fault], collection: int) -> bool:
    """Return whether a collection's records or symbols have faults, so its trees cannot be filled."""
    spots = (fault.spot for fault in faults if fault.spot.collection == collection)
    return any(spot.table in (RECORDS, tables.SYMBOLS) for spot in spots)


def mend(store: WritableStore, spot: Spot, known: Iterable[Fault]) -> None:
    """Mend what a step finds, unless that takes a decision about a record, or a stopped server.

    A tree is only emptied here, and maintenance fills it again. That waits for each damaged record to
    be deleted, which needs the keys and the symbols. So those are kept if `known` has such a record.
    """
    is_needed = spot.table in (tables.KEYS, tables.SYMBOL_NUMBERS)
    if spot.table == PAGES or (is_needed and spoils_rebuilding(known, spot.collection)):
        return
    with store.begin() as transaction:
        fault, _ = step(transaction, spot)
        records = _records_at(transaction, spot)
        if fault is None:
            return
        if spot.table in (JOURNAL, tables.MARKS):
            history.forget(transaction.txn, transaction.state)
        elif spot.table == tables.OUTCOMES:
            outcomes.void_damaged(transaction.txn, transaction.now)
        elif records and fault.records:
            records.mender.clear_unused(_unreadable(records, spot))
            records.flush(records.totals.changed)
        elif records and spot.table in _TREES:
            if records.mender.is_being_rebuilt(tree := (spot.table, spot.number)):
                return
            records.start_rebuilding(tree)
            records.kernel.flush()
        else:
            return
        store.commit_local(transaction)


def _records_at(snapshot: Snapshot, spot: Spot) -> Records | None:
    """Return a spot's collection, unless that or the spot's index has been dropped."""
    if (collection := snapshot.catalog.kept.get(spot.collection)) is None:
        return None
    is_gone = spot.table in _TREES and (spot.table, spot.number) not in collection.derived_trees
    return None if is_gone else snapshot.records(collection)


def _number(spot: Spot) -> int:
    return int.from_bytes(spot.start)


def _unreadable(records: Records, spot: Spot) -> list[int]:
    return records.mender.verify_records(_number(spot), _STEP_BYTES)[1]


def _verify_part(records: Records, spot: Spot) -> bytes | None:
    if spot.table in _TREES:
        start = records.mender.verify((spot.table, spot.number), spot.start, _STEP_BYTES)
        return None if start == END else start
    numbers = range(_number(spot) + 1, records.totals.symbols + 1)[:_STEP_ENTRIES]
    for number in numbers:
        records.mender.verify_symbol(number)
    return numbers[-1].to_bytes(8) if numbers else None


def _verify_entries(snapshot: Snapshot, spot: Spot) -> bytes | None:
    txn, table, start = snapshot.txn, spot.table, None
    for key, value in islice(txn.scan(table, spot.start, after(b"")), _STEP_ENTRIES):
        is_manifest = table == tables.TOTALS and len(key) > 4
        if not is_manifest:  # A manifest is verified with its tree, which can be rebuilt.
            unseal(value, table, key)
        if table == tables.OUTCOMES:
            outcomes.load(txn, key)
        if table == tables.CATALOG and int.from_bytes(key) not in snapshot.catalog.by_id:
            raise damaged(f"The key {key.hex()} of the table {show(table.decode())}")
        start = key + b"\0"
    return start


def _verify_history(snapshot: Snapshot, since: int) -> bytes | None:
    state = snapshot.load_state()
    try:
        for entry, _ in islice(history.entries(snapshot, max(since, state.trimmed)), 100):
            since = entry.revision + len(entry.effects) - 1
    except Problem as problem:
        if problem.code is not Code.TOKEN_EXPIRED:
            raise
        # A backup has no journal, and the writer may have deleted old segments.
        stored = min(journal.segments(snapshot.store.environment.folder), default=state.journal_end)
        kept = (revision - 1 for revision, (at, _) in history.marks(snapshot.txn) if at >= stored)
        since = next((each for each in kept if each > since), state.revision)
    return since.to_bytes(8) if max(since, state.trimmed) < state.revision else None
