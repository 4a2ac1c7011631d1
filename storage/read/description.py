"""What a client is told about a collection."""

from schemas.definitions import Definition
from schemas.extjson import show
from schemas.fields import value_type
from schemas.indexes import PRIMARY, PRIMARY_DEFINITION, IndexDefinition
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.engine.records import Records
from storage.engine.rows import RowRecords


def describe_indexes(definition: Definition) -> list[Document]:
    return [index.as_document() for index in (PRIMARY_DEFINITION, *definition.live_indexes)]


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
    numbers = {PRIMARY: None, **records.collection.index_numbers}
    return {name: records.kernel.size(number)[0] for name, number in numbers.items()}


def describe(records: Records) -> Document:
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
    return description
