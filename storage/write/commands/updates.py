"""Commands that read before they write: updates, and deletes by filter.

Filters and updates travel as encoded documents and are parsed in the writer, against the collection
as it is then.
"""

from contextlib import AbstractContextManager
from typing import Any, Self

from msgspec import Struct

from native.kernels import decode_body
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import order_key
from schemas.values import Document, now_ms
from storage import budget
from storage.codec import documents
from storage.codec.documents import DocumentCodec
from storage.codec.record import Record
from storage.engine.effects import Put
from storage.engine.records import Records
from storage.query.filter.matcher import compile_filter
from storage.query.filter.nodes import Filter, paths_of
from storage.query.paths import top_names
from storage.query.projection.reshape import projector
from storage.query.terms import NO_TERMS, Terms
from storage.query.update import has_operators, parse_update
from storage.query.update.merge import merge_patch
from storage.read.planning.plans import EVERYTHING
from storage.read.selection import Selection, named_key, select
from storage.write.commands.documents import put, remove, store
from storage.write.commands.target import (
    BaseCommand,
    DocumentRef,
    Target,
    pack_request,
    unpack_request,
)
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class Where(Struct, array_like=True, gc=False):
    """Which documents a write is for."""

    #: The encoded list of the filter, the sort that picks the first match, and the hint.
    query: bytes
    many: bool
    #: If given, only the records with these keys are tested. A large write finds its matches
    #: beforehand, and sends their keys in parts.
    among: list[bytes] | None = None
    terms: bytes = b""

    @classmethod
    def of(
        cls,
        filter: Document | None,
        many: bool,
        sort: Document | None = None,
        hint: str | Document | None = None,
        terms: Terms = NO_TERMS,
    ) -> Self:
        packed = b"" if terms == NO_TERMS else pack_request(list(terms))
        return cls(
            pack_request([filter, sort or {}, {} if hint is None else hint]), many, None, packed
        )

    def applied(self, records: Records) -> AbstractContextManager[None]:
        """Use the write's terms in a `with` block, which must hold every use of the other methods."""
        terms = Terms(*unpack_request(self.terms)) if self.terms else NO_TERMS
        return terms.applied(records.collection.options.collation)

    @property
    def filter(self) -> Any:
        return unpack_request(self.query)[0]

    def selection(self, records: Records) -> Selection:
        return _selection(records, *unpack_request(self.query))

    def find(self, records: Records) -> tuple[Filter, list[bytes]]:
        """Return the parsed filter and the keys of all the matches.

        The keys are found before any record is changed, so that no record is matched twice.
        """
        filter, sort, hint = unpack_request(self.query)
        if not sort and hint == {} and self.among is None and (key := named_key(records, filter)):
            return EVERYTHING, [key] * records.has(key)
        selection = _selection(records, filter, sort, hint)
        if self.among is not None:
            matches = compile_filter(selection.filter)
            keys = [k for k in self.among if (s := records.get(k)) and matches(records.decode(s))]
        elif self.many:
            keys = sorted(map(selection.key, selection.unordered()))
        else:
            first = next(selection.ordered(1), None)
            keys = [] if first is None else [selection.key(first)]
        return selection.filter, keys


def _selection(
    records: Records, filter: Document, sort: Document, hint: str | Document
) -> Selection:
    return select(records, filter, sort, frozenset(sort), None if hint == {} else hint)


class Returning(Struct, array_like=True, gc=False):
    """Asks a write to return the one document that it matches, in BSON."""

    projection: bytes
    #: Whether to return the document as it is after the write, rather than before.
    after: bool

    def of(self, records: Records, filter: Filter, keys: list[bytes]) -> list[bytes]:
        project = projector(unpack_request(self.projection), filter)
        found = (records.decode(records.require(key)) for key in keys)
        return [documents.dump_bson(project(each) if project else each) for each in found]


class Patch(BaseCommand, tag="Patch"):
    """Updates one document, which is named by its id."""

    target: Target
    ref: DocumentRef
    #: Update operators, or else a JSON merge patch.
    patch: bytes
    returning: bool

    def execute(self, transaction: WriteTransaction) -> Result:
        records, key = self.target.records(transaction), self.ref.key
        patch, update = unpack_request(self.patch), None
        if has_operators(patch):
            update = parse_update(patch, None, records.collection.codec.casts)
        self.ref.exists(transaction, records, required=True)
        stored = records.require(key)
        fields = (update.fields or []) if update else [*patch]
        old = _decode(records, stored, fields, EVERYTHING)
        id = old["_id"]
        new, paths = (
            update.apply(old, EVERYTHING, now_ms())
            if update
            else (merge_patch(old, patch), [[it] for it in fields])
        )
        if record := _changed(records, key, id, stored, new, fields):
            revision = put(transaction, records, _effect(records, record, paths), True)
            if not self.returning:
                return Result(etag=transaction.catalog.etag(revision))
            stored = records.require(key)
        returning = records.packed(stored) if self.returning else b""
        return Result(etag=transaction.etag(stored), document=returning)


class UpdateWhere(BaseCommand, tag="UpdateWhere"):
    """Updates the first or all of the documents that match a filter, or upserts one."""

    target: Target
    where: Where
    #: The update and its array filters, encoded.
    update: bytes
    upsert: bool
    #: The encoded `{"_id": …}` for an upsert whose filter and update give no `_id`. If it is empty,
    #: a string id is generated.
    new_id: bytes = b""
    returning: Returning | None = None

    @classmethod
    def of(
        cls,
        target: Target,
        where: Where,
        update: Document | list[Document],
        array_filters: list[Document] | None,
        upsert: bool,
    ) -> Self:
        return cls(target, where, pack_request([update, array_filters or []]), upsert)

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=self.upsert)
        with self.where.applied(records):
            return self._update(transaction, records)

    def _update(self, transaction: WriteTransaction, records: Records) -> Result:
        codec, now = records.collection.codec, now_ms()
        raw, array_filters = unpack_request(self.update)
        update = parse_update(raw, array_filters, codec.casts)
        if update.is_replacement and self.where.many:
            detail = "A replacement is for one document; `many` needs operators."
            raise Problem(Code.BAD_UPDATE, detail).numbered(Mongo.FailedToParse)
        filter, keys = self.where.find(records)
        result = Result(count=len(keys))
        if self.returning and not self.returning.after:
            result.documents = self.returning.of(records, filter, keys)
        fields = update.fields
        for key in keys:
            budget.check()
            stored = records.require(key)
            old = _decode(records, stored, [] if update.is_replacement else fields, filter)
            id = old["_id"]
            try:
                new, paths = update.apply(old, filter, now)
                if record := _changed(records, key, id, stored, new, fields):
                    put(
                        transaction, records, _effect(records, record, paths), self.target.validates
                    )
                    result.modified += 1
            except Problem as problem:
                if problem.code in (Code.UPDATE_FAILED, Code.INVALID_DOCUMENT):
                    problem.detail = f"In the document {show(id)}: {problem.detail}"
                raise
        if self.upsert and not keys:
            document = update.insert(self.where.filter, now)
            if self.new_id and not codec.keyed:
                document = documents.unpack(self.new_id) | document
            id, record = codec.encode(document)
            store(transaction, records, record, False, self.target.validates)
            result.created, result.ids, keys = True, documents.pack({"ids": [id]}), [record.key]
        if self.returning and self.returning.after:
            result.documents = self.returning.of(records, filter, keys)
        return result


class Replace(BaseCommand, tag="Replace"):
    """Does as `UpdateWhere` does, where the filter is just the `_id` of a replacement."""

    target: Target
    record: Record
    upsert: bool

    def execute(self, transaction: WriteTransaction) -> Result:
        records, record = self.target.records(transaction, create=self.upsert), self.record
        if records.collection.options.collation:
            document = records.collection.codec.decode(record)
            where = Where.of({"_id": {"$eq": document["_id"]}}, False)
            return UpdateWhere.of(self.target, where, document, None, self.upsert).execute(
                transaction
            )
        if records.read_set is not None:
            records.read_set.add_key(record.key)
        stored = records.sound(record.key)
        exists = stored is not None or records.has(record.key)
        if not (exists or self.upsert):
            return Result()
        if stored and records.is_unchanged(stored, record):
            return Result(count=1)
        put(
            transaction,
            records,
            Put(records.collection.id, record, not exists),
            self.target.validates,
        )
        if exists:
            return Result(count=1, modified=1)
        id = decode_body(record.body, ["_id"])["_id"]
        return Result(created=True, ids=documents.pack({"ids": [id]}))


class DeleteWhere(BaseCommand, tag="DeleteWhere"):
    """Deletes the first or all of the documents that match a filter."""

    target: Target
    where: Where
    returning: Returning | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction)
        with self.where.applied(records):
            filter, keys = self.where.find(records)
            returned = self.returning.of(records, filter, keys) if self.returning else []
        for key in keys:
            budget.check()
            remove(transaction, records, key)
        return Result(count=len(keys), documents=returned)


def upserted_id(ids: bytes) -> Any:
    return documents.unpack(ids)["ids"][0]


def _effect(records: Records, record: Record, paths: list[list[str]] | None) -> Put:
    fields = None if paths is None else [path if path[1:] else path[0] for path in paths]
    return Put(records.collection.id, record, False, fields)


def _decode(records: Records, stored: bytes, fields: list[str] | None, filter: Filter) -> Document:
    """Decode what an update of some top-level fields needs. Of a document, the rest stays encoded."""
    if fields is None or records.collection.definition.schema:
        return records.decode(stored)
    if filter is EVERYTHING:
        return records.kernel.decode(stored, [*{"_id", *fields}])
    tested = paths_of(filter)  # These decide the position that `$` stands for.
    return records.kernel.decode(
        stored, top_names(None if tested is None else {"_id", *fields, *tested})
    )


def _changed(
    records: Records,
    key: bytes,
    id: Any,
    stored: bytes,
    new: Document,
    fields: list[str] | None,
) -> Record | None:
    """Validate an updated document as if it were new, and return its record if it differs."""
    codec = records.collection.codec
    if "_id" not in new or order_key(codec.cast_id(new["_id"])) != key:
        detail = f"An update may not change _id, which is {show(id)}."
        raise Problem(Code.UPDATE_FAILED, detail, path="_id").numbered(Mongo.ImmutableField)
    if fields is not None and isinstance(codec, DocumentCodec):
        record = codec.splice(key, stored[8:], fields, new)
    else:
        _, record = codec.encode(new)
    return None if records.is_unchanged(stored, record) else record
