"""What a client is told about a collection."""

from schemas.definitions import Definition
from schemas.indexes import PRIMARY_DEFINITION
from schemas.values import Document
from storage.blocks import RowRecords
from storage.records import Records


def describe_indexes(definition: Definition) -> list[Document]:
    return [index.as_document() for index in (PRIMARY_DEFINITION, *definition.live_indexes)]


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
        description["bytes"] = records.totals.count * records.size
        description["record_bytes"] = records.size
    return description
