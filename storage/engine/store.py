"""A data folder, and snapshots of it."""

from collections.abc import Callable, Hashable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from native.kernels import RowCollection, revision_of, seal
from schemas.definitions import Definition
from schemas.keys import Scope
from storage.codec.rows import RowCodec
from storage.engine.catalog import Catalog, Collection
from storage.engine.environment import DEFAULT_MAP_BYTES, Environment, LmdbTransaction
from storage.engine.records import Records
from storage.engine.rows import RowRecords
from storage.engine.space import Space
from storage.engine.tables import META
from storage.engine.waiting import Line

T = TypeVar("T")


class State(msgspec.Struct):
    """The counters of a whole data folder, which each write transaction saves as it commits."""

    #: The revision of the last effect. LMDB's transaction id cannot serve as the revision, because
    #: it starts again in a compacted copy.
    revision: int = 0
    #: The last id given to a collection.
    last_id: int = 0
    #: The history holds every effect after this revision.
    trimmed: int = 0
    #: The history lies between these two offsets of the journal.
    journal_start: int = 0
    journal_end: int = 0
    #: The offset and the time of the history's last mark.
    marked_offset: int = 0
    marked_time: int = 0
    #: These three fields are set only in a cluster. They are the cluster's id, and the sequence
    #: number and hash of the last record of the cluster's log that this node has applied.
    cluster: str = ""
    position: int = 0
    chain: bytes = b""
    #: Whether writes may have been answered that are not yet synced.
    relaxed: bool = False
    #: What the large outcomes take. See `storage/write/outcomes.py`.
    outcome_bytes: int = 0
    #: The effects that the history has lost were all made before this time.
    trimmed_time: int = 0


class Store:
    """An open data folder, from which snapshots are taken."""

    scope: Scope | None = None

    def __init__(
        self, folder: Path, map_bytes: int = DEFAULT_MAP_BYTES, read_ahead: bool = True
    ) -> None:
        self.environment = Environment(folder, map_bytes, read_ahead)
        self.space = Space(self.environment)
        #: The kernels' state for each typed collection, by id. It includes a cache of symbols.
        self.row_collections: dict[int, RowCollection] = {}
        #: Only the writer uses this.
        self.line = Line()
        self._catalog: Catalog | None = None
        self._catalog_seen = -1

    def snapshot(self, kind: "type[Snapshot] | None" = None) -> "Snapshot":
        """Return a consistent view of the data, for use in a `with` block.

        The block must not wait for a client: an open snapshot keeps old pages from being reused.
        """
        txn = self.environment.begin()
        seen = txn.id()
        if seen != self._catalog_seen or self._catalog is None:
            self._catalog, self._catalog_seen = self.committed_catalog(txn), seen
        return (kind or Snapshot)(self, txn, self._catalog)

    @property
    def last_catalog(self) -> Catalog | None:
        """The catalog of the latest snapshot or transaction, which may be out of date."""
        return self._catalog

    def last_seen(self, name: str) -> Collection | None:
        """Return a collection as the latest snapshot had it, which may be out of date."""
        return self._catalog.live.get(name) if self._catalog else None

    def committed_catalog(self, txn: LmdbTransaction) -> Catalog:
        """Return the catalog of a transaction that has changed nothing yet."""
        catalog = Catalog.load(txn, self._catalog)
        if catalog is not self._catalog:
            self._catalog, self._catalog_seen = catalog, -1
            known = self.row_collections.items()
            self.row_collections = {id: each for id, each in known if id in catalog.by_id}
        return catalog

    def close(self) -> None:
        self.environment.close()


class ScopedStore(Store):
    """A store whose snapshots show only the collections of a scope."""

    scope: Scope

    def __init__(self, whole: Store, scope: Scope) -> None:
        self._whole, self.scope = whole, scope

    def __getattr__(self, name: str) -> Any:
        return getattr(self._whole, name)

    def snapshot(self, kind: "type[Snapshot] | None" = None) -> "Snapshot":
        snapshot = self._whole.snapshot(kind)
        snapshot.catalog = snapshot.catalog.within(self.scope)
        return snapshot

    def last_seen(self, name: str) -> Collection | None:
        return self._catalog.within(self.scope).live.get(name) if self._catalog else None

    def committed_catalog(self, txn: LmdbTransaction) -> Catalog:
        return self._whole.committed_catalog(txn).within(self.scope)


class Snapshot:
    """A consistent view of the catalog and of every collection, in one LMDB transaction."""

    def __init__(self, store: Store, txn: LmdbTransaction, catalog: Catalog) -> None:
        self.store = store
        self.txn = txn
        self.catalog = catalog
        self._records: dict[int, Records] = {}

    @cached_property
    def prepared(self) -> dict[Hashable, Any]:
        """Readers that share the snapshot keep here what they have compiled for it."""
        return {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.txn.abort()

    def etag(self, stored: bytes) -> str:
        return self.catalog.etag(revision_of(stored))

    def ask(self, group: str, work: Callable[..., T], *arguments: Any) -> T:
        """Call a module's function on a snapshot of a group. Without groups, that is this one."""
        return work(self, *arguments)

    def confirm_catalog(self) -> None:
        """Raise if the catalog is out of date. Reading a collection confirms just its definition."""

    def named(self, name: str) -> Records:
        collection = self.catalog.live.get(name) or self.catalog.named(name)
        if collection.is_view:
            raise collection.refusal_as_view()
        return self._records.get(collection.id) or self.records(collection)

    def named_or_empty(self, name: str) -> Records:
        """Return a collection's records, or an empty collection if the name does not exist.

        The empty collection has the id 0, under which nothing is ever stored.
        """
        collection = self.catalog.live.get(name)
        if collection is None:
            return Records(self.txn, Collection(Definition(0, name)))
        return self.named(name)

    def records(self, collection: Collection) -> Records:
        records = self._records.get(collection.id)
        if records is None:
            records = self._records[collection.id] = self._open(collection)
        return records

    def _open(self, collection: Collection) -> Records:
        if not isinstance(collection.codec, RowCodec):
            return Records(self.txn, collection)
        known, id = self._row_collections(), collection.id
        shared = known.get(id) or known.setdefault(id, RowCollection(id, collection.codec.format))
        return RowRecords(self.txn, collection, collection.codec, shared)

    def _row_collections(self) -> dict[int, RowCollection]:
        return self.store.row_collections

    def load_state(self) -> State:
        return load_state(self.txn)


decode_state = msgspec.msgpack.Decoder(State).decode


def load_state(txn: LmdbTransaction) -> State:
    return decode_state(txn.require(META, b"state"))


def save_state(txn: LmdbTransaction, state: State) -> None:
    txn.put(META, b"state", seal(msgspec.msgpack.encode(state)))
