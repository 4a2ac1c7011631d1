"""What a client is told about a collection."""

from schemas.definitions import NO_OPTIONS, Definition, Options
from schemas.errors import Problem
from schemas.extjson import loads, show
from schemas.fields import value_type
from schemas.indexes import IndexDefinition
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords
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
    numbers, listed = records.collection.index_numbers, records.collection.definition.listed_indexes
    return {index.name: records.kernel.size(numbers.get(index.name))[0] for index in listed}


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
    return [
        index.as_document() | {"entries": records.kernel.count(index.number, [(b"", END)], 1 << 62)}
        for index in records.collection.definition.indexes
        if index.state == "building"
    ]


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
    least = records.collection.definition.compress_from
    description: Document = {
        "name": records.collection.name,
        "schema": None,
        "count": records.totals.count,
        "bytes": records.totals.bytes,
        "indexes": describe_indexes(records.collection.definition),
        "compression": None if least is None else {"algorithm": "lz4", "min_bytes": least},
    }
    if isinstance(records, RowRecords):
        description["schema"] = records.codec.layout.schema.as_document()
        description["bytes"] = records.totals.count * records.codec.layout.size
        description["record_bytes"] = records.codec.layout.size
    return description | describe_options(shown_options(snapshot, records.collection.definition))
