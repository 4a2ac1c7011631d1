"""Copying all that is sound from a damaged folder into a new data file.

Only definitions, records and outcomes are read. The records are stored anew, so their keys, counts and
indexes are all made afresh. The damaged folder is not changed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from native.kernels import Refused, decode_body
from schemas.definitions import Definition
from schemas.errors import Failure, Problem
from schemas.extjson import show
from schemas.indexes import IndexDefinition
from schemas.ordering import describe_key, order_key
from schemas.placement import IN_MAIN
from schemas.values import now_ms
from storage.admin.remains import Remains, Stored
from storage.codec.record import Record
from storage.codec.rows import RowCodec
from storage.engine import history, journal, tables
from storage.engine.catalog import decode_definition, decode_keys
from storage.engine.effects import Define, Delete, Effect, Forget, Put, Remember, SetAtlas, SetKey
from storage.engine.environment import DATA_FILE, Environment, LmdbTransaction
from storage.engine.pages import Pages
from storage.engine.records import Records, decode_totals
from storage.engine.store import Store, decode_state
from storage.write import checkpoint
from storage.write.limits import Limits
from storage.write.store import commit_without_history
from storage.write.transaction import WriteTransaction

_COMMIT_BYTES, _COMMIT_EFFECTS = 16 << 20, 100_000
_UNREADABLE = (ValueError, LookupError, TypeError, Problem)


def salvage(source: Path, target: Path, map_bytes: int, tell: Callable[[str], None]) -> bool:
    """Write what is sound of `source` in the empty folder `target`, and return whether that is all.

    `tell` is given a sentence for each thing that is lost or mended.
    """
    for folder in (target, target / "ids"):
        folder.mkdir(exist_ok=True)
        Environment.create(folder, map_bytes)
    with (
        (source / DATA_FILE).open("rb") as file,
        closing(Store(target, map_bytes)) as new,
        closing(Environment(target / "ids", map_bytes)) as scratch,
    ):
        job = _Salvage(new, tell)
        try:
            saved = checkpoint.load(source)
        except Failure:
            saved = None
            job.lose("The checkpoint is damaged. After a power cut, the copy may be incomplete.")
        roots = saved.roots if saved else []
        if saved and saved.clean and not checkpoint.has_flipped_roots(source):
            roots = roots if Pages(file).verify(only=()) else []
        pages = Pages(file, roots)
        pages.verify()
        if pages.is_doubtful:
            job.lose("A page is both free and in use, so some records may be out of date.")
        remains = Remains(pages, job.mended)
        try:
            job.copy(remains, scratch.begin(write=True))
            if not (saved and saved.clean):
                job.replay(source, remains.meta.get(b"state"), is_needed=saved is not None)
            job.finish(journal.extent(source) + 1)
        except Problem as problem:
            raise Failure(f"Cannot salvage {source}. {problem.detail}") from None
        new.environment.pad()
    return job.is_whole


def is_clustered(folder: Path) -> bool:
    """Return whether a folder, which may be damaged, says that it belongs to a cluster."""
    with (folder / DATA_FILE).open("rb") as file:
        (pages := Pages(file)).verify(only=())
        state = Remains(pages, lambda what: None).meta.get(b"state")
    return bool(state and decode_state(state).cluster)


class _Salvage:
    def __init__(self, store: Store, tell: Callable[[str], None]) -> None:
        self._store = store
        self._tell = tell
        self._transaction = self._begin()
        #: The collections have no indexes until all their records are stored.
        self._indexes: dict[int, tuple[IndexDefinition, ...]] = {}
        self._dropped: set[int] = set()
        self._has_other_groups = False
        self.is_whole = True

    def lose(self, sentence: str) -> None:
        self.is_whole = False
        self._tell(sentence)

    def mended(self, what: str) -> None:
        self._tell(f"A flipped bit was set back in {what}.")

    def copy(self, remains: Remains, scratch: LmdbTransaction) -> None:
        self._has_other_groups = b"atlas" in remains.meta
        for _, stored in remains.sealed(tables.CATALOG):
            with suppress(msgspec.MsgspecError):
                self._apply(Define(decode_definition(stored)))
        for found in remains.documents():
            try:
                key, id = order_key(decode_body(found.body, ["_id"])["_id"]), found.collection
            except _UNREADABLE:
                continue
            if id not in self._indexes and id not in self._dropped:
                self._apply(Define(Definition(id, f"lost-{id}")))
                self.lose(f"A definition is lost. Its documents are in the collection lost-{id}.")
            self._keep(found, Record(key, found.body))
        for found, record in self._rows(remains, scratch):
            self._keep(found, record)
        for _, stored in remains.sealed(tables.OUTCOMES):
            with suppress(msgspec.MsgspecError):
                self._apply(msgspec.msgpack.decode(stored, type=Remember))
        if packed := remains.meta.get(b"keys"):
            for access in decode_keys(packed).values():
                self._apply(SetKey(access.name, access))
        self._name_losses(remains)

    def replay(self, source: Path, stored_state: bytes | None, is_needed: bool) -> None:
        """Apply the commits that the data file lacks. Applying older ones too does no harm."""
        offset = decode_state(stored_state).journal_end if stored_state else 0
        if is_needed and (not journal.segments(source) or journal.extent(source) < offset):
            self.lose("The journal is missing or cut short, so the last writes are lost.")
        waiting: list[Effect] = []
        for frame in journal.surviving_frames(source, offset):
            if offset and frame.offset != offset:
                self.lose(
                    f"The writes from {offset:x} to {frame.offset:x} in the journal are lost."
                )
            waiting += history.decode(frame.payload).effects
            offset = frame.end
            if frame.ends_commit:
                for effect in waiting:
                    self._apply(effect)
                waiting = []

    def finish(self, journal_end: int) -> None:
        """Build the indexes. The new journal starts past the old one, which is then never applied."""
        if self._has_other_groups:
            self.lose("The folder is one group's, so the copy lacks what the other groups held.")
        for id, indexes in self._indexes.items():
            for index in indexes:
                self._build(id, index)
        self._transaction.state.journal_end = journal_end
        self._commit()
        self._transaction.txn.abort()

    def _rows(self, remains: Remains, ids: LmdbTransaction) -> Iterator[tuple[Stored, Record]]:
        collections = self._transaction.catalog.by_id.items()
        codecs = {id: each.codec for id, each in collections if isinstance(each.codec, RowCodec)}
        texts: defaultdict[int, dict[int, str]] = defaultdict(dict)
        for key, text in remains.sealed(tables.SYMBOLS):
            with suppress(UnicodeError):
                texts[int.from_bytes(key[:4])][int.from_bytes(key[4:])] = text.decode()
        symbols = {id: _in_order(texts[id]) for id in codecs}
        for key, id in remains.sealed(tables.ROW_IDS):
            ids.put(tables.ROW_IDS, key[:9].ljust(9), id)
        for row in remains.rows({id: codec.layout.size for id, codec in codecs.items()}):
            codec, key = codecs[row.collection], row.collection.to_bytes(4) + row.number.to_bytes(5)
            if (id := bytes(ids.view(tables.ROW_IDS, key) or b"")) or codec.keyed:
                with suppress(*_UNREADABLE):
                    document = codec.decode(Record(b"", row.body, symbols[row.collection], id))
                    yield row, codec.encode(document)[1]

    def _keep(self, found: Stored, record: Record) -> None:
        if (records := self._records(found.collection)) and not records.has(record.key):
            if found.was_mended:
                name = show(records.collection.name)
                self.mended(f"or near the record {describe_key(record.key)} of {name}")
            self._apply(Put(found.collection, record, True))

    def _name_losses(self, remains: Remains) -> None:
        totals = (entry for entry in remains.sealed(tables.TOTALS) if len(entry[0]) == 4)
        counts = {int.from_bytes(key): decode_totals(stored).count for key, stored in totals}
        for id in counts.keys() - self._indexes.keys() - self._dropped:
            self.lose(f"The definition of the collection {id} is lost, with {counts[id]} records.")
        short = {
            id: records
            for id in self._indexes
            if (records := self._records(id)) and records.totals.count != counts.get(id)
        }
        newest: dict[tuple[int, bytes], tuple[int, bool]] = {}
        for id, key, run, is_stored in remains.keys() if short else ():
            if id in short and not short[id].has(key):
                newest[id, key] = max(newest.get((id, key), (-1, False)), (run, is_stored))
        for (id, key), (_, was_stored) in sorted(newest.items()):
            if was_stored:
                name = show(short[id].collection.name)
                self.lose(f"The record {describe_key(key)} of {name} is lost.")
        for id, records in short.items():
            name, count = show(records.collection.name), records.totals.count
            self.lose(
                f"{name} had {counts.get(id, 'an unknown number of')} records, and has {count}."
            )
        if not (remains.meta or self._indexes):
            raise Failure("Nothing can be read from the data file: restore a backup.")

    def _build(self, id: int, index: IndexDefinition) -> None:
        before = self._transaction.catalog.by_id[id].definition
        self._transaction.apply(Define(replace(before, indexes=(*before.indexes, index))))
        self._required(id).start_rebuilding((tables.INDEXES, index.number))
        try:
            while self._required(id).refill(_COMMIT_BYTES):
                self._commit()
        except Refused:
            self.lose(
                f"The index {show(index.name)} of {show(before.name)} no longer fits; it is lost."
            )
            self._transaction.apply(Define(before))

    def _apply(self, effect: Effect) -> None:
        transaction = self._transaction
        match effect:
            case Define(Definition(id=id, state="dropped")) | Forget(id):
                self._dropped.add(id)
                if self._indexes.pop(id, None) is not None:
                    transaction.apply(Forget(id))
            case Define(definition):
                self._indexes[definition.id] = tuple(definition.live_indexes)
                transaction.apply(Define(replace(definition, indexes=(), spread=IN_MAIN)))
            case Put(id, record) if records := self._records(id):
                transaction.apply(Put(id, record, not records.has(record.key)))
            case Delete(id, key) if (records := self._records(id)) and records.has(key):
                transaction.apply(effect)
            case Remember() | SetKey():
                transaction.apply(effect)
            case SetAtlas(atlas):
                self._has_other_groups = atlas is not None
        if transaction.bytes > _COMMIT_BYTES or len(transaction.effects) > _COMMIT_EFFECTS:
            self._commit()

    def _records(self, id: int) -> Records | None:
        return self._required(id) if id in self._indexes else None

    def _required(self, id: int) -> Records:
        return self._transaction.records(self._transaction.catalog.by_id[id])

    def _begin(self) -> WriteTransaction:
        return WriteTransaction(self._store, Limits(), now_ms())

    def _commit(self) -> None:
        commit_without_history(self._transaction)
        self._transaction = self._begin()


def _in_order(texts: dict[int, str]) -> list[Any]:
    """Return symbols by their numbers. A lost one is no text, so a row that has it cannot be read."""
    last = max((number for number in texts if number < 1 << 26), default=0)
    return [texts.get(number) for number in range(1, last + 1)]
