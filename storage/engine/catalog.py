"""The collections that exist, as of one revision."""

from collections.abc import Hashable
from functools import cached_property, lru_cache, partial
from hashlib import blake2b
from typing import Any

import msgspec

from native.kernels import IndexPlan, etag, seal
from schemas import extjson
from schemas.definitions import NO_OPTIONS, Definition, Options
from schemas.errors import Code, Problem
from schemas.fields import Schema
from schemas.keys import Scope, StoredKey
from schemas.ordering import describe_key
from schemas.placement import MAIN, Atlas
from storage.codec.documents import DocumentCodec
from storage.codec.rows import RowCodec
from storage.engine.environment import LmdbTransaction, Stamp, after, damaged, unseal
from storage.engine.index import IndexCodec
from storage.engine.tables import CATALOG, INDEXES, KEYS, META, SYMBOL_NUMBERS, Table
from storage.engine.validator import Validator

Codec = DocumentCodec | RowCodec

_decode_stamp = msgspec.msgpack.Decoder(Stamp).decode
_decode_atlas = msgspec.msgpack.Decoder(Atlas).decode
decode_keys = msgspec.msgpack.Decoder(dict[str, StoredKey]).decode
decode_definition = msgspec.msgpack.Decoder(Definition).decode


class Collection:
    """A collection's definition, with the codecs of its records and of its indexes."""

    def __init__(self, definition: Definition, stored: bytes = b"") -> None:
        self.definition = definition
        #: The definition as the catalog's table holds it.
        self.stored = stored
        self.id = definition.id
        self.name = definition.name
        self.prefix = definition.id.to_bytes(4)
        self.codec = codec_for(definition.schema, definition.compress_from)
        self.options = options = definition.options
        self.is_view = bool(options.view_on)
        #: Whether writing a document takes more than storing it.
        self.has_rules = bool(options.validator or options.cap_bytes or options.pre_images)
        #: The planner keeps its choices here, by the shapes of the queries.
        self.plans: dict[Hashable, Any] = {}

    @cached_property
    def indexes(self) -> list[IndexCodec]:
        """The codecs of the indexes that writes maintain, which are the live and building ones."""
        kept = (index for index in self.definition.indexes if index.state != "dropped")
        return [IndexCodec(index, self.codec.casts) for index in kept]

    @cached_property
    def mirrored(self) -> Definition:
        """The definition as other groups have it. Each reclaims a dropped index by itself."""
        return msgspec.structs.replace(
            self.definition, indexes=tuple(index.definition for index in self.indexes)
        )

    @cached_property
    def digest(self) -> bytes:
        """Two groups have the same digest of a collection if they agree on its definition."""
        # Whether a default is left out of the encoding depends on how the definition was made.
        return blake2b(repr(self.mirrored).encode(), digest_size=8).digest()

    @cached_property
    def has_unique_index(self) -> bool:
        return any(index.definition.unique for index in self.indexes)

    @cached_property
    def validator(self) -> Validator | None:
        return Validator(self.options, self.codec.casts) if self.options.validator else None

    @cached_property
    def covering(self) -> dict[str, list[int]]:
        """For each path, the numbers of the indexes that have its value in every document."""
        numbers: dict[str, list[int]] = {}
        for index in self.definition.live_indexes:
            for path, kind in () if index.sparse or index.partial_filter else index.keys:
                numbers.setdefault(path, []).extend([index.number] * (kind in (1, -1)))
        return numbers

    def refusal_as_view(self) -> Problem:
        detail = f"{extjson.show(self.name)} is a view, so use find, count, distinct or aggregate."
        return Problem(Code.IS_A_VIEW, detail)

    @cached_property
    def index_numbers(self) -> dict[str, int]:
        """The number of each live index, by its name."""
        return {index.name: index.number for index in self.definition.live_indexes}

    @cached_property
    def index_plans(self) -> list[IndexPlan]:
        return [index.plan for index in self.indexes]

    @property
    def derived_trees(self) -> list[tuple[Table, int]]:
        """The table and the number of each tree that can be rebuilt from the records."""
        symbols = [(SYMBOL_NUMBERS, 0)] if self.definition.schema else []
        return [(KEYS, 0), *symbols, *((INDEXES, each.definition.number) for each in self.indexes)]

    def damaged(self, place: bytes | int | str) -> Problem:
        """Return the error for a damaged record's key or index's number, or for a description."""
        what = f"The record {describe_key(place)}" if isinstance(place, bytes) else place
        for index in self.definition.indexes:
            if index.number == place:
                what = f"The index {extjson.show(index.name)}"
        return damaged(f"{what} of {extjson.show(self.name)}")


class _Guarded(dict[str, Collection]):
    """The live collections of a scope. To ask for a name outside it is an error, not a miss."""

    def __init__(self, scope: Scope, live: dict[str, Collection]) -> None:
        super().__init__((name, it) for name, it in live.items() if scope.holds(name))
        self._scope = scope

    def __missing__(self, name: str) -> Collection:
        self._scope.require(name)
        raise KeyError(name)

    def __contains__(self, name: Any) -> bool:
        return self.get(name) is not None

    def get(self, name: str, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default


class Catalog:
    """All the collections, by id and by name, and the access keys. A change makes a new catalog.

    Every collection that a client names is opened through `live`. So a catalog with a `scope` is the one
    place that keeps a key's reads within it.
    """

    def __init__(
        self,
        stamp: Stamp,
        by_id: dict[int, Collection],
        keys: dict[str, StoredKey],
        atlas: Atlas | None,
        scope: Scope | None = None,
    ) -> None:
        self.stamp = stamp
        #: This function makes a record's ETag from the record's revision.
        self.etag = partial(etag, stamp.epoch)
        self.by_id, self.keys, self.atlas, self.scope = by_id, keys, atlas, scope
        self.group = atlas.own if atlas else MAIN
        #: Of two groups' catalogs, the one with the higher version is the later.
        self.version = atlas.version if atlas and self.group != MAIN else stamp.revision
        live = {c.name: c for c in by_id.values() if c.definition.state == "live"}
        self.live = live if scope is None else _Guarded(scope, live)
        self._narrowed: dict[Scope, Catalog] = {}

    @classmethod
    def load(cls, txn: LmdbTransaction, known: "Catalog | None") -> "Catalog":
        stamp = _decode_stamp(txn.require(META, b"catalog"))
        if known is not None and known.stamp == stamp:
            return known
        # A collection that has not changed keeps its compiled indexes and its plans.
        kept = {each.stored: each for each in known.by_id.values()} if known else {}
        collections = (
            kept.get(stored := value.tobytes())
            or Collection(decode_definition(unseal(value, CATALOG, key)), stored)
            for key, value in txn.scan(CATALOG, b"", after(b""))
        )
        keys = decode_keys(packed) if (packed := txn.get(META, b"keys")) else {}
        atlas = _decode_atlas(packed) if (packed := txn.get(META, b"atlas")) else None
        return cls(stamp, {collection.id: collection for collection in collections}, keys, atlas)

    @cached_property
    def kept(self) -> dict[int, Collection]:
        """The collections that are live or staged, by id."""
        return {id: it for id, it in self.by_id.items() if it.definition.state != "dropped"}

    @cached_property
    def sealed(self) -> set[int]:
        """The ids of the collections that take no writes just now."""
        return {
            it.definition.seals for it in self.by_id.values() if it.definition.state == "staged"
        }

    def within(self, scope: Scope) -> "Catalog":
        if scope not in self._narrowed:
            self._narrowed[scope] = Catalog(self.stamp, self.by_id, {}, self.atlas, scope)
        return self._narrowed[scope]

    def shows(self, name: str) -> bool:
        return self.scope is None or self.scope.holds(name)

    def named(self, name: str) -> Collection:
        try:
            return self.live[name]
        except KeyError:
            detail = f"There is no collection named {extjson.show(name)}."
            raise Problem(Code.COLLECTION_NOT_FOUND, detail) from None

    def is_view(self, name: str) -> bool:
        return name in self.live and self.live[name].is_view

    def options_of(self, name: str) -> Options:
        return self.live[name].options if name in self.live else NO_OPTIONS

    def with_definition(
        self, txn: LmdbTransaction, definition: Definition, revision: int
    ) -> "Catalog":
        collection = Collection(definition, seal(msgspec.msgpack.encode(definition)))
        txn.put(CATALOG, collection.prefix, collection.stored)
        return self._saved(txn, revision, self.by_id | {definition.id: collection})

    def without(self, txn: LmdbTransaction, id: int, revision: int) -> "Catalog":
        txn.delete(CATALOG, id.to_bytes(4))
        return self._saved(txn, revision, {n: each for n, each in self.by_id.items() if n != id})

    def with_key(
        self, txn: LmdbTransaction, name: str, key: StoredKey | None, revision: int
    ) -> "Catalog":
        keys = {other: it for other, it in (self.keys | {name: key}).items() if it}
        txn.put(META, b"keys", seal(msgspec.msgpack.encode(keys)))
        return Catalog(self._saved(txn, revision, self.by_id).stamp, self.by_id, keys, self.atlas)

    def with_atlas(self, txn: LmdbTransaction, atlas: Atlas | None, revision: int) -> "Catalog":
        if atlas:
            txn.put(META, b"atlas", seal(msgspec.msgpack.encode(atlas)))
        else:
            txn.delete(META, b"atlas")
        return Catalog(self._saved(txn, revision, self.by_id).stamp, self.by_id, self.keys, atlas)

    def _saved(
        self, txn: LmdbTransaction, revision: int, by_id: dict[int, Collection]
    ) -> "Catalog":
        stamp = Stamp(self.stamp.epoch, revision)
        save_stamp(txn, stamp)
        return Catalog(stamp, by_id, self.keys, self.atlas, self.scope)


def save_stamp(txn: LmdbTransaction, stamp: Stamp) -> None:
    txn.put(META, b"catalog", seal(msgspec.msgpack.encode(stamp)))


def schema_bytes(schema: Schema | None) -> bytes:
    """Return a schema as a definition holds it, having checked that it can be compiled."""
    text = extjson.dumps(schema.as_document()) if schema else b""
    codec_for(text, None)
    return text


@lru_cache(maxsize=4096)
def codec_for(schema: bytes, compress_from: int | None = None) -> Codec:
    if schema:
        return RowCodec(Schema.model_validate(extjson.loads(schema)))
    return DocumentCodec(compress_from)
