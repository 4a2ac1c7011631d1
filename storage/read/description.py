"""What a client is told about a collection."""

from itertools import islice

from schemas.definitions import Definition
from schemas.indexes import PRIMARY, PRIMARY_DEFINITION
from schemas.values import Document
from storage.engine.index import indexes_of
from storage.engine.records import END, Records
from storage.engine.rows import RowRecords

_SAMPLE = 1000


def describe_indexes(definition: Definition) -> list[Document]:
    return [index.as_document() for index in (PRIMARY_DEFINITION, *definition.live_indexes)]


def index_bytes(records: Records) -> dict[str, int]:
    """Return the size in bytes of each index's entries.

    A small index is measured exactly. A larger one is estimated from its first `_SAMPLE` entries,
    on the assumption that it has one entry for each record.
    """
    samples = {PRIMARY: list(map(len, islice(records.keys(b"", END), _SAMPLE)))}
    for index in indexes_of(records):
        if index.definition.state == "live":
            hits = islice(index.scan(b"", END * 2), _SAMPLE)
            samples[index.definition.name] = [len(entry) + len(copy) for entry, _, _, copy in hits]
    count = max(records.totals.count, _SAMPLE)
    return {
        name: sum(sizes) * count // _SAMPLE if len(sizes) == _SAMPLE else sum(sizes)
        for name, sizes in samples.items()
    }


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
