"""Commands that read before they write: updates, and deletes by filter.

Filters and updates travel as encoded documents and are parsed in the writer, against the collection
as it is then.
"""

from typing import Any, Self

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.requests import UpdateOptions
from schemas.values import Document
from storage import budget
from storage.codec import documents
from storage.commands.documents import remove, store
from storage.commands.target import BaseCommand, Place, Target
from storage.edit import Edit
from storage.effects import Put
from storage.outcomes import Result
from storage.query.filter import And
from storage.query.merge import merge_patch
from storage.query.update import parse_update
from storage.records import Records, revision_of
from storage.selection import Selection


def pack_request(value: Any) -> bytes:
    """Wrapped, because BSON would move a top-level `_id` to the front."""
    return documents.pack({"": value})


def unpack_request(packed: bytes) -> Any:
    return documents.unpack(packed)[""]


class Patch(BaseCommand):
    target: Target
    place: Place
    #: Update operators, or else a JSON merge patch.
    patch: bytes
    echo: bool

    def execute(self, edit: Edit) -> Result:
        records, key = self.target.records(edit), self.place.key
        patch, update = unpack_request(self.patch), None
        if any(name.startswith("$") for name in patch):
            update = parse_update(patch, None, records.collection.codec.casts)
        stored = self.place.require(edit, records)
        old = records.decode(stored)
        id = old["_id"]
        new = update.apply(old, And(()), edit.now) if update else merge_patch(old, patch)
        if _replace(edit, records, key, id, stored, new):
            stored = records.require(key)
        echo = records.packed(stored) if self.echo else b""
        return Result(etag=edit.etag(revision_of(stored)), document=echo)


class UpdateWhere(BaseCommand):
    target: Target
    filter: bytes
    update: bytes
    array_filters: bytes
    many: bool
    upsert: bool

    @classmethod
    def of(
        cls, target: Target, filter: Document | None, options: UpdateOptions, many: bool
    ) -> Self:
        update, array_filters = pack_request(options.update), pack_request(options.array_filters)
        return cls(target, pack_request(filter), update, array_filters, many, options.upsert)

    def execute(self, edit: Edit) -> Result:
        records = self.target.records(edit, create=self.upsert)
        codec, filter = records.collection.codec, unpack_request(self.filter)
        update = parse_update(
            unpack_request(self.update), unpack_request(self.array_filters), codec.casts
        )
        if update.is_replacement and self.many:
            raise Problem(
                Code.BAD_UPDATE, "A replacement is for one document; `many` needs operators."
            )
        selection = Selection(records, filter, fields=frozenset())
        keys = _keys(selection, self.many)
        if self.upsert and not keys:
            id, record = codec.encode(update.insert(filter, edit.now))
            store(edit, records, record, replace=False)
            return Result(created=True, ids=documents.pack({"ids": [id]}))
        modified = 0
        for key in keys:
            budget.check()
            stored = records.require(key)
            old = records.decode(stored)
            id = old["_id"]
            try:
                new = update.apply(old, selection.filter, edit.now)
                modified += _replace(edit, records, key, id, stored, new)
            except Problem as problem:
                if problem.code in (Code.UPDATE_FAILED, Code.INVALID_DOCUMENT):
                    problem.detail = f"In the document {show(id)}: {problem.detail}"
                raise
        return Result(count=len(keys), modified=modified)


class DeleteWhere(BaseCommand):
    target: Target
    filter: bytes
    many: bool

    def execute(self, edit: Edit) -> Result:
        records = self.target.records(edit)
        keys = _keys(Selection(records, unpack_request(self.filter), fields=frozenset()), self.many)
        for key in keys:
            budget.check()
            remove(edit, records, key, records.require(key))
        return Result(count=len(keys))


def updated(result: Result) -> Document:
    """Return the answer to an `UpdateWhere`."""
    id = documents.unpack(result.ids)["ids"][0] if result.ids else None
    return {"matched": result.count, "modified": result.modified, "upserted_id": id}


def _keys(selection: Selection, many: bool) -> list[bytes]:
    """Find all the matches before changing any, so that none is met twice."""
    if many:
        return sorted(map(selection.key, selection.unordered()))
    first = next(selection.ordered(1), None)
    return [] if first is None else [selection.key(first)]


def _replace(
    edit: Edit, records: Records, key: bytes, id: Any, stored: bytes, new: Document
) -> bool:
    """Validate an updated document as if it were new, and store it if it differs."""
    codec = records.collection.codec
    if "_id" not in new or order_key(codec.cast_id(new["_id"])) != key:
        detail = f"An update may not change _id, which is {show(id)}."
        raise Problem(Code.UPDATE_FAILED, detail, path="_id")
    _, record = codec.encode(new)
    if records.is_unchanged(stored, record):
        return False
    edit.apply(Put(records.collection.id, record, False))
    return True
