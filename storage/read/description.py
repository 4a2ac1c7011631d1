"""What a client is told about a collection."""

from msgspec.structs import asdict

from schemas.definitions import NO_OPTIONS, Definition, Options
from schemas.errors import Problem
from schemas.extjson import loads, show
from schemas.fields import value_type
from schemas.indexes import IndexDefinition
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.records import END, Records
from storage.engine.store import Snapshot
from storage.read.pipeline import check_view


def describe_indexes(definition: Definition) -> list[Document]:
    return [index.as_document() for index in definition.listed_indexes]


def index_warnings(collection: Collection, index: IndexDefinition) -> list[str]:
    """Say why an index that was accepted will not do what was asked."""
    if index.expire_after_seconds is None or not isinstance(collection.codec, RowCodec):
        return []
    path = index.keys[0][0]
    field = collection.codec.layout.schema.paths().get(path)
    if field and value_type(field) == "date":
        return []
    return [f"Nothing will expire, since {show(path)} is not a date field of the schema."]


def index_bytes(records: Records) -> dict[str, int]:
    """Return the number of bytes that each index's blocks take."""
    return _summed(records.gather(_index_bytes_here))


def _index_bytes_here(records: Records) -> dict[str, int]:
    numbers, listed = records.collection.index_numbers, records.collection.definition.listed_indexes
    return {index.name: records.kernel.size(numbers.get(index.name))[0] for index in listed}


def _summed(parts: list[dict[str, int]]) -> dict[str, int]:
    return {name: sum(part[name] for part in parts) for name in parts[0]}


def shown_options(snapshot: Snapshot, definition: Definition) -> Options:
    """Leave out what a view reads, if some of that is outside the snapshot's scope."""
    if definition.options.view_on and snapshot.catalog.scope:
        try:
            check_view(snapshot, definition)
        except Problem:
            return NO_OPTIONS
    return definition.options


def describe_builds(records: Records) -> list[Document]:
    """Describe the indexes that are being built, with how many entries each has so far."""
    building = [it for it in records.collection.definition.indexes if it.state == "building"]
    entries = _summed(records.gather(_entries_here)) if building else {}
    return [index.as_document() | {"entries": entries[index.name]} for index in building]


def _entries_here(records: Records) -> dict[str, int]:
    building = (it for it in records.collection.definition.indexes if it.state == "building")
    return {it.name: records.kernel.count(it.number, [(b"", END)], 1 << 62) for it in building}


def _size_here(records: Records) -> dict[str, int]:
    totals, codec = records.totals, records.collection.codec
    return {
        "count": totals.count,
        "bytes": totals.count * codec.layout.size if isinstance(codec, RowCodec) else totals.bytes,
    }


def describe_options(options: Options) -> Document:
    described: Document = {}
    if options.validator:
        described["validator"] = loads(options.validator)
        described["validation_level"] = options.validation_level or "strict"
        described["validation_action"] = options.validation_action or "error"
    if options.cap_bytes:
        described["capped"] = {"size": options.cap_bytes, "max": options.cap_count or None}
    if options.view_on:
        described["view"] = {"on": options.view_on, "pipeline": loads(options.pipeline)}
    return described | ({"collation": loads(options.collation)} if options.collation else {})


def describe(snapshot: Snapshot, name: str) -> Document:
    records = snapshot.records(snapshot.catalog.named(name))
    definition, sizes = records.collection.definition, records.gather(_size_here)
    least, placement = definition.compress_from, definition.options.placement
    description: Document = {
        "name": definition.name,
        "schema": None,
        **_summed(sizes),
        "indexes": describe_indexes(definition),
        "compression": None if least is None else {"algorithm": "lz4", "min_bytes": least},
    }
    if isinstance(codec := records.collection.codec, RowCodec):
        description["schema"] = codec.layout.schema.as_document()
        description["record_bytes"] = codec.layout.size
    if placement or (snapshot.catalog.atlas and not records.collection.is_view):
        asked = placement and {
            name: it for name, it in asdict(placement).items() if it is not None and it is not False
        }
        description["placement"] = asked
        # The writer of `main` sees only its own part. Its worker describes the collection again.
        description["shards"] = dict(zip(definition.spread.holders, sizes, strict=False))
    return description | describe_options(shown_options(snapshot, definition))
