"""Queries as plain data, answered in BSON.

Each query runs on a snapshot, or as a step of an interactive transaction (see `replay`).
"""

from storage.codec.documents import dump_bson
from storage.engine.store import Snapshot
from storage.read.cursors import Bookmark
from storage.read.distinct import distinct
from storage.read.find import BSON, Search, page
from storage.read.pipeline import aggregate
from storage.read.selection import named_key, named_record
from storage.write.commands.target import BaseCommand, changed, unpack_request
from storage.write.outcomes import Result


class ReadPage(BaseCommand, tag="ReadPage"):
    name: str
    #: The members of a `Search`, encoded.
    search: bytes
    start: Bookmark | int
    limit: int
    max_bytes: int
    final: bool
    #: The id of the collection that earlier pages came from.
    collection: int = 0

    def execute(self, snapshot: Snapshot) -> Result:
        records = snapshot.named_or_empty(self.name)
        if self.collection not in (0, records.collection.id):
            raise changed(self.name)
        search = Search(*unpack_request(self.search))
        if self.start == 0 and search.is_only_filter and (key := named_key(records, search.filter)):
            stored = named_record(records, key)
            return Result(documents=[records.bson(stored)] if stored else [])
        found = page(records, search, BSON, self.start, self.limit, self.max_bytes, self.final)
        collection = records.collection.id if found.end else 0
        return Result(documents=found.documents, end=found.end, collection=collection)


class ReadPipeline(BaseCommand, tag="ReadPipeline"):
    name: str
    #: The stages and a hint, encoded.
    pipeline: bytes
    stage_bytes: int
    max_bytes: int

    def execute(self, snapshot: Snapshot) -> Result:
        stages, hint = unpack_request(self.pipeline)
        limits = self.stage_bytes, self.max_bytes
        return Result(documents=aggregate(snapshot, self.name, stages, *limits, dump_bson, hint))


class ReadDistinct(BaseCommand, tag="ReadDistinct"):
    """Reads a field's distinct values, and returns them as one document, `{"values": [...]}`."""

    name: str
    field: str
    filter: bytes
    max_bytes: int

    def execute(self, snapshot: Snapshot) -> Result:
        records = snapshot.named_or_empty(self.name)
        values = distinct(records, self.field, unpack_request(self.filter), self.max_bytes)
        return Result(documents=[dump_bson({"values": values})])


Read = ReadPage | ReadPipeline | ReadDistinct
