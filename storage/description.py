"""What a client is told about a collection."""

from schemas.values import Document
from storage.blocks import RowRecords
from storage.records import Records


def describe(records: Records) -> Document:
    least = records.collection.definition.compress_from
    description: Document = {
        "name": records.collection.name,
        "schema": None,
        "count": records.totals.count,
        "bytes": records.totals.bytes,
        "indexes": [{"name": "_id_", "keys": {"_id": 1}}],
        "compression": None if least is None else {"algorithm": "lz4", "min_bytes": least},
    }
    if isinstance(records, RowRecords):
        description["schema"] = records.codec.layout.schema.as_document()
        description["bytes"] = records.totals.count * records.size
        description["record_bytes"] = records.size
    return description
