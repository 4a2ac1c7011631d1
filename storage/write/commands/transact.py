"""Transactions. The writer runs one command at a time, so a command of many steps is serializable."""

from typing import Any, assert_never

from pydantic import TypeAdapter

from schemas import extjson
from schemas.api.transactions import (
    DeleteOperation,
    FindOperation,
    GetOperation,
    InsertOperation,
    Operation,
    ReplaceOperation,
    UpdateOperation,
)
from schemas.definitions import collection_name
from schemas.errors import Code, Problem, answer_too_large
from schemas.ordering import order_key
from storage import budget
from storage.engine.records import Records
from storage.read.find import find
from storage.read.selection import Selection
from storage.write.commands.documents import store
from storage.write.commands.target import (
    BaseCommand,
    DocumentRef,
    Precondition,
    Target,
    unpack_request,
)
from storage.write.commands.updates import DeleteWhere, UpdateWhere, Where, updated
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction

_read_operations = TypeAdapter(list[Operation]).validate_python


class Transact(BaseCommand, tag="Transact"):
    """An operation may rest on what an earlier one created, so all are encoded here, in turn."""

    operations: bytes
    answer_bytes: int

    def execute(self, transaction: WriteTransaction) -> Result:
        results, size = [], 0
        for index, operation in enumerate(_read_operations(unpack_request(self.operations))):
            budget.check()
            try:
                results.append(self._run(transaction, operation))
            except Problem as problem:
                raise problem.at(index=index) from None
            if (size := size + len(results[-1])) > self.answer_bytes:
                raise answer_too_large(self.answer_bytes)
        return Result(answer=b'{"results":[%b]}' % b",".join(results))

    def _run(self, transaction: WriteTransaction, operation: Operation) -> bytes:
        """Return what the operation's own route would answer."""
        name = collection_name(operation.collection)
        existing = transaction.catalog.live.get(name)
        target = Target(name, existing.id if existing else 0)
        creates = operation.op in ("insert", "replace") or getattr(operation, "upsert", False)
        records = target.records(transaction, create=creates)
        codec = records.collection.codec
        match operation:
            case InsertOperation():
                _, record = codec.encode(operation.document)
                store(transaction, records, record, replace=False)
                return codec.to_json(record)
            case GetOperation():
                stored = _find(transaction, records, operation.id, operation.if_match)
                return b"null" if stored is None else records.json(stored)
            case ReplaceOperation():
                _find(transaction, records, operation.id, operation.if_match)
                id, record = codec.encode({"_id": operation.id, **operation.document})
                if record.key != _key(records, operation.id):
                    given, made = extjson.show(operation.id), extjson.show(id)
                    detail = f"The id is {given}, but the document's _id is {made}."
                    raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
                store(transaction, records, record, replace=True)
                return codec.to_json(record)
            case FindOperation():
                if operation.expect is not None:
                    _expect(operation.expect, Selection(records, operation.filter).count())
                page = find(records, operation, self.answer_bytes)
                return extjson.documents_answer(page.documents, next=page.next)
            case UpdateOperation() | DeleteOperation():
                return _change(transaction, Target(name, records.collection.id), operation)
        assert_never(operation)


def _change(
    transaction: WriteTransaction, target: Target, operation: UpdateOperation | DeleteOperation
) -> bytes:
    filter = operation.filter
    if operation.by_id:
        _find(transaction, target.records(transaction), operation.id, operation.if_match)
        filter = {"_id": {"$eq": operation.id}}
    if isinstance(operation, DeleteOperation):
        result = DeleteWhere(target, Where.of(filter, operation.many)).execute(transaction)
        answer: dict[str, Any] = {"deleted": result.count}
    else:
        result = UpdateWhere.of(target, filter, operation, operation.many).execute(transaction)
        answer = updated(result)
    if operation.expect is not None:
        _expect(operation.expect, result.count)
    return extjson.dumps(answer)


def _key(records: Records, id: Any) -> bytes:
    return order_key(records.collection.codec.cast_id(id))


def _find(
    transaction: WriteTransaction, records: Records, id: Any, etag: str | None
) -> bytes | None:
    # JSON makes it easy to lose an ETag's own quotes.
    precondition = None if etag is None else Precondition((etag, f'"{etag}"'))
    return DocumentRef(_key(records, id), (), precondition).find(transaction, records)


def _expect(expected: int, matched: int) -> None:
    if matched != expected:
        detail = f"The operation was expected to match {expected}, and matched {matched}."
        raise Problem(Code.EXPECTATION_FAILED, detail)
