"""Checking that a snapshot agrees with itself: checksums, counts, rows, symbols and indexes."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, islice

from native.kernels import Reader
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import describe_key, invert, order_key
from storage.admin import scrub
from storage.engine import history, journal, tables
from storage.engine.environment import after
from storage.engine.index import Index
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords
from storage.engine.store import Snapshot
from storage.query.columnar.predicates import IN_USE

Findings = Iterator[str]

_ALL = 1 << 62


def check_checksums(snapshot: Snapshot) -> Findings:
    for fault in scrub.faults(snapshot):
        yield from scrub.name_records(snapshot, fault)


def check(snapshot: Snapshot) -> Findings:
    """Yield a sentence for each fault. A sound snapshot has none."""
    seen: set[str] = set()
    for finding in chain(check_checksums(snapshot), _check_agreement(snapshot)):
        if finding not in seen:
            seen.add(finding)
            yield finding


def _check_agreement(snapshot: Snapshot) -> Findings:
    yield from _guarded(partial(_check_tables, snapshot))
    yield from _guarded(partial(_check_history, snapshot))
    for collection in snapshot.catalog.kept.values():
        records = snapshot.records(collection)
        yield from _guarded(partial(_check_records, records))
        if isinstance(records, RowRecords):
            yield from _guarded(partial(_check_rows, records))
            yield from _guarded(partial(_check_symbols, records))
        for index in records.indexes():
            yield from check_index(records, index)


def index_faults(records: Records) -> list[str]:
    """Return the first few faults of a collection's live indexes."""
    live = (index for index in records.indexes() if index.definition.state == "live")
    return list(map(str, islice((it for index in live for it in check_index(records, index)), 100)))


def check_index(records: Records, index: Index) -> Findings:
    if index.definition.state == "live":
        place = f"The index {show(index.definition.name)} of {show(records.collection.name)}"
        for fault in _guarded(partial(_check_entries, records, index), raw=True):
            yield f"{place} {fault}; `lodestore check --repair` rebuilds it."


def _guarded(part: Callable[[], Findings], raw: bool = False) -> Findings:
    """Run one part of the check. An error becomes a finding, so that the other parts still run."""
    try:
        yield from part()
    except Problem as problem:
        yield "has a damaged entry" if raw else problem.detail


def _sound_records(records: Records, faults: list[str]) -> Iterator[tuple[bytes, bytes]]:
    reader = Reader(records.kernel)
    for match in reader.walk(None, [(b"", [(b"", END)])]):
        try:
            key, stored = match.key, reader.stored(match)
            if order_key(records.decode(stored)["_id"]) != key:
                raise records.collection.damaged(key)
        except Problem as problem:
            faults.append(problem.detail)
        else:
            yield key, stored


def _check_tables(snapshot: Snapshot) -> Findings:
    txn = snapshot.txn
    for table in (tables.TOTALS, *tables.OWNED):
        start = b""
        while found := next(txn.scan(table, start, after(b"")), None):
            if int.from_bytes(found[0][:4]) not in snapshot.catalog.by_id:
                yield f"The entry {found[0].hex()} of the table {table.decode()} has no collection."
            start = max(after(found[0][:4]), start + b"\0")
    for key, _ in txn.scan(tables.OUTCOME_TIMES, b"", after(b"")):
        if txn.view(tables.OUTCOMES, key[8:]) is None:
            yield f"The entry {key.hex()} of the table outcome_times has no outcome."


def _check_history(snapshot: Snapshot) -> Findings:
    state, folder = snapshot.load_state(), snapshot.store.environment.folder
    marks = dict(history.marks(snapshot.txn))
    if marks.get(state.trimmed + 1, (state.journal_end, 0))[0] != state.journal_start:
        yield "The index of the journal lacks its first entry."
    # A backup has no journal, and the writer may delete old segments during the check.
    stored = min(journal.segments(folder), default=state.journal_end)
    kept = [revision for revision, (offset, _) in marks.items() if offset >= stored]
    expected = kept[0] if kept else state.revision + 1
    offset = marks[expected][0] if kept else 0
    try:
        for entry, end in history.entries(snapshot, expected - 1):
            if entry.revision != expected or marks.get(expected, (offset,))[0] != offset:
                yield f"The journal disagrees with its index at the revision {expected}."
            expected, offset = entry.revision + len(entry.effects), end
    except Problem as problem:
        if problem.code is not Code.TOKEN_EXPIRED:
            raise


def _check_records(records: Records) -> Findings:
    faults: list[str] = []
    size = sum(len(stored) + 4 for _, stored in _sound_records(records, faults))
    yield from faults
    name, totals = show(records.collection.name), records.totals
    count = records.kernel.count(None, [(b"", END)], _ALL)
    if not faults and records.mender.verify_documents() not in (None, count):
        yield f"{name} has documents that no key leads to."
    if count != totals.count:
        yield f"{name} has {count} records, and its count says {totals.count}."
    elif not faults and not isinstance(records, RowRecords) and size != totals.bytes:
        yield f"The records of {name} take {size} bytes, and its total says {totals.bytes}."


def _check_rows(records: RowRecords) -> Findings:
    name, totals, prefix = show(records.collection.name), records.totals, records.collection.prefix
    free = records.scan(~IN_USE).numbers()
    blocks = records.txn.scan(tables.BLOCKS, prefix, after(prefix))
    rows = sum(len(block) // records.codec.layout.size for _, block in blocks)
    listed = [
        int.from_bytes(k[4:]) for k, _ in records.txn.scan(tables.FREE_ROWS, prefix, after(prefix))
    ]
    if rows != totals.rows or rows - len(free) != totals.count or free != listed:
        yield f"The rows of {name} disagree with its count, or with its list of free rows."


def _check_symbols(records: RowRecords) -> Findings:
    for number in range(1, records.totals.symbols + 1):
        if records.kernel.symbol_number(records.mender.verify_symbol(number)) != number:
            yield f"Symbol {number} of {show(records.collection.name)} is damaged."


def _check_entries(records: Records, index: Index) -> Findings:
    expected, damaged, number = 0, list[str](), index.definition.number
    records.mender.verify((tables.INDEXES, number), b"", _ALL)
    reader = Reader(records.kernel)
    for key, stored in _sound_records(records, damaged):
        values, hints, arrays = index.codec.entries(records.decode(stored))
        expected += len(values)
        for value in values:
            entry = value + (invert(key) if index.codec.descending[-1] else key)
            hits = index.scan(entry, entry + b"\0")
            found = [(hit.key, hit.hints, reader.stored(hit)) for hit in hits]
            if found != [(key, hints, stored)] or arrays & ~index.arrays:
                yield f"disagrees with the record {describe_key(key)}"
                return
    if not damaged and (count := records.kernel.count(number, [(b"", END)], _ALL)) != expected:
        yield f"has {count} entries, where its records have {expected}"
