"""Commands that write documents which are named by their ids."""

import logging
from collections.abc import Iterator

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import PRIMARY_DEFINITION
from schemas.ordering import OPAQUE, likely_id, order_key
from storage import budget
from storage.codec import documents
from storage.codec.record import Record
from storage.engine.effects import Delete, Put
from storage.engine.index import duplicate_key
from storage.engine.records import Records
from storage.write.commands.target import BaseCommand, DocumentRef, Target
from storage.write.outcomes import Refusal, Result
from storage.write.transaction import WriteTransaction

_INSERT_STEP = 500

_logger = logging.getLogger("lodestore")


class Insert(BaseCommand, tag="Insert"):
    """Stores new documents: all of them, or none."""

    target: Target
    records: list[Record]
    #: Whether to return the ids. A worker knows the ids that it sent, but a retry under an
    #: idempotency key must answer with the ids of the first attempt.
    returning: bool = False

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=True)
        for index, record in _not_inserted(transaction, records, self.records):
            try:
                store(transaction, records, record, False, self.target.validates)
            except Problem as problem:
                raise problem.at(index=index) from None
        if not self.returning:
            return Result(count=len(self.records))
        ids = [records.collection.codec.decode(record)["_id"] for record in self.records]
        return Result(count=len(ids), ids=documents.pack({"ids": ids}))


class Load(BaseCommand, tag="Load"):
    """Stores one part of an import."""

    target: Target
    #: The records must be sorted by key, and have no duplicate keys.
    records: list[Record]
    replace: bool
    #: Whether a record that is refused is passed over, rather than failing the command.
    skip: bool

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=True)
        refused = []
        for index, record in _not_inserted(transaction, records, self.records):
            try:
                store(transaction, records, record, self.replace, self.target.validates)
            except Problem as problem:
                if not self.skip or problem.code not in (Code.DUPLICATE_KEY, Code.INVALID_DOCUMENT):
                    raise problem.at(index=index) from None
                refused.append((index, Refusal.of(problem)))
        return Result(count=len(self.records) - len(refused), refused=refused)


class Save(BaseCommand, tag="Save"):
    """Stores one document."""

    target: Target
    record: Record
    #: The document that this one may replace. With None, the command only inserts.
    ref: DocumentRef | None = None
    #: Whether to return the document. A worker has the document that it sent, but a retry under an
    #: idempotency key must answer with the document of the first attempt.
    returning: bool = False

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=True)
        created = self.ref is None or not self.ref.exists(transaction, records)
        revision = store(transaction, records, self.record, replace=not created)
        returning = (
            documents.pack(records.collection.codec.decode(self.record)) if self.returning else b""
        )
        return Result(created, transaction.catalog.etag(revision), returning)


class Remove(BaseCommand, tag="Remove"):
    """Deletes one document."""

    target: Target
    ref: DocumentRef

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction)
        self.ref.exists(transaction, records, required=True)
        remove(transaction, records, self.ref.key)
        return Result()


def _not_inserted(
    transaction: WriteTransaction, records: Records, batch: list[Record]
) -> Iterator[tuple[int, Record]]:
    """Insert records many at a time, and yield each that exists or is refused, with its index."""
    if records.collection.has_rules or records.selection_class:
        yield from enumerate(budget.paced(batch))
        return
    index, size = 0, _INSERT_STEP
    while part := batch[index : index + size]:
        budget.check()
        count = transaction.insert(records, part)
        index, size = index + count, min(2 * count + 1, _INSERT_STEP)
        if count < len(part):
            yield index, part[count]
            index += 1


def store(
    transaction: WriteTransaction,
    records: Records,
    record: Record,
    replace: bool,
    validates: bool = True,
) -> int:
    """Put a record, and return its revision."""
    exists = records.has(record.key)
    if exists and not replace:
        raise duplicate(records, record)
    return put(transaction, records, Put(records.collection.id, record, not exists), validates)


def put(transaction: WriteTransaction, records: Records, effect: Put, validates: bool) -> int:
    """Apply an effect under its collection's rules, and return its revision."""
    if not records.collection.has_rules:
        return transaction.apply(effect)
    options = records.collection.options
    if validates and options.validation_level != "off":
        _validate(records, effect)
    if options.pre_images and not effect.created:
        effect.before = _pre_image(records, effect.record.key)
    revision = transaction.apply(effect)
    while effect.created and options.cap_bytes and (totals := records.totals).count > 1:
        most = options.cap_count or totals.count
        if totals.bytes <= options.cap_bytes and totals.count <= most:
            break
        budget.check()
        [(_, oldest)] = records.kernel.inserted(None, False, 1)
        remove(transaction, records, order_key(records.kernel.decode(oldest, ["_id"])["_id"]))
    return revision


def _validate(records: Records, effect: Put) -> None:
    validator, options = records.collection.validator, records.collection.options
    if validator is None or validator.passes(
        document := records.collection.codec.decode(effect.record)
    ):
        return
    old = records.sound(effect.record.key) if options.validation_level == "moderate" else None
    if old and not validator.passes(records.decode(old)):
        return
    if options.validation_action != "warn":
        raise validator.problem(document)
    fields = {"collection": records.collection.name, "id": show(document["_id"])}
    _logger.warning("A document fails its collection's validator.", extra={"fields": fields})


def remove(transaction: WriteTransaction, records: Records, key: bytes) -> None:
    """Delete a record that exists, even if it is damaged."""
    try:
        id = records.kernel.decode(records.require(key), ["_id"])
    except Problem as problem:
        if problem.code is not Code.DAMAGED:
            raise
        id = {"_id": None if (likely := likely_id(key)) is OPAQUE else likely}
    before = _pre_image(records, key) if records.collection.options.pre_images else b""
    transaction.apply(Delete(records.collection.id, key, documents.pack(id), before))


def _pre_image(records: Records, key: bytes) -> bytes:
    return records.packed(stored) if (stored := records.sound(key)) else b""


def duplicate(records: Records, record: Record) -> Problem:
    id = records.collection.codec.decode(record)["_id"]
    detail = f"{show(records.collection.name)} already has a document with the _id {show(id)}."
    return duplicate_key(PRIMARY_DEFINITION, {"_id": id}, detail)
