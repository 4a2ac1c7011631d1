"""Transactions that are sent whole, as one command.

The writer runs one command at a time, so a command of many steps is serializable.
"""

from typing import Any, assert_never

from msgspec import UNSET, Struct, convert

from schemas import extjson
from schemas.definitions import collection_name
from schemas.errors import Code, Problem, answer_too_large
from schemas.ordering import order_key
from storage import budget
from storage.engine.records import Records
from storage.query.terms import NO_TERMS, Terms
from storage.read.find import Search, count, find
from storage.write.commands.documents import store
from storage.write.commands.target import (
    BaseCommand,
    DocumentRef,
    Precondition,
    Target,
    unpack_request,
)
from storage.write.commands.updates import DeleteWhere, UpdateWhere, Where
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class _Operation(Struct, tag_field="op", kw_only=True):
    collection: str


class _ById(_Operation, kw_only=True):
    id: Any = UNSET
    #: The entity tag that the document must have.
    if_match: str | None = None


class _ByIdOrFilter(_ById, kw_only=True):
    filter: Any = None
    many: bool = False
    #: How many documents must match.
    expect: int | None = None


class _Insert(_Operation, tag="insert"):
    document: Any


class _Get(_ById, tag="get"):
    pass


class _Replace(_ById, tag="replace"):
    document: Any


class _Update(_ByIdOrFilter, tag="update"):
    update: Any
    upsert: bool = False
    array_filters: Any = None


class _Delete(_ByIdOrFilter, tag="delete"):
    pass


class _Find(_Operation, tag="find"):
    filter: Any = {}
    sort: Any = None
    projection: Any = None
    hint: Any = None
    cursor: str | None = None
    skip: int = 0
    limit: int = 100
    expect: int | None = None


_AnyOperation = _Insert | _Get | _Replace | _Update | _Delete | _Find


class Transact(BaseCommand, tag="Transact"):
    """Runs a list of operations, and returns their results in `steps`, with documents as JSON.

    An operation may write to a collection that an earlier one created. So documents are validated
    here, in turn, and not by the worker.
    """

    #: The operations, encoded by `pack_request`. Each has an `op`, and the members of its class.
    operations: bytes
    #: The most bytes that the documents in the results may take together.
    answer_bytes: int

    def execute(self, transaction: WriteTransaction) -> Result:
        steps, size = [], 0
        operations = convert(unpack_request(self.operations), list[_AnyOperation])
        for index, operation in enumerate(operations):
            budget.check()
            try:
                steps.append(self._run(transaction, operation))
            except Problem as problem:
                raise problem.at(index=index) from None
            if (size := size + _size(steps[-1])) > self.answer_bytes:
                raise answer_too_large(self.answer_bytes)
        return Result(steps=steps)

    def _run(self, transaction: WriteTransaction, operation: _AnyOperation) -> Result:
        name = collection_name(operation.collection)
        existing = transaction.catalog.live.get(name)
        target = Target(name, existing.id if existing else 0)
        creates = isinstance(operation, _Insert | _Replace) or getattr(operation, "upsert", False)
        records = target.records(transaction, create=creates)
        codec = records.collection.codec
        match operation:
            case _Insert():
                _, record = codec.encode(operation.document)
                store(transaction, records, record, replace=False)
                return Result(documents=[codec.to_json(record)])
            case _Get():
                if not _exists(transaction, records, operation.id, operation.if_match):
                    return Result()
                return Result(
                    documents=[records.json(records.require(_key(records, operation.id)))]
                )
            case _Replace():
                _exists(transaction, records, operation.id, operation.if_match)
                id, record = codec.encode({"_id": operation.id, **operation.document})
                if record.key != _key(records, operation.id):
                    given, made = extjson.show(operation.id), extjson.show(id)
                    detail = f"The id is {given}, but the document's _id is {made}."
                    raise Problem(Code.INVALID_DOCUMENT, detail, path="_id")
                store(transaction, records, record, replace=True)
                return Result(documents=[codec.to_json(record)])
            case _Find(filter=filter, cursor=cursor, skip=skip, limit=limit):
                if operation.expect is not None:
                    _expect(operation.expect, count(records, Search(filter)))
                search = Search(filter, operation.sort, operation.projection, operation.hint)
                page = find(records, search, cursor, skip, limit, self.answer_bytes)
                return Result(documents=page.documents, next=page.next)
            case _Update() | _Delete():
                return _change(transaction, Target(name, records.collection.id), operation)
        assert_never(operation)


def _change(transaction: WriteTransaction, target: Target, operation: _Update | _Delete) -> Result:
    filter, terms = operation.filter, NO_TERMS
    if operation.id is not UNSET:
        _exists(transaction, target.records(transaction), operation.id, operation.if_match)
        filter = {"_id": {"$eq": operation.id}}
        if transaction.catalog.options_of(target.name).collation:
            terms = Terms({"locale": "simple"})
    where = Where.of(filter, operation.many, terms=terms)
    if isinstance(operation, _Delete):
        result = DeleteWhere(target, where).execute(transaction)
    else:
        change = operation.update, operation.array_filters, operation.upsert
        result = UpdateWhere.of(target, where, *change).execute(transaction)
    if operation.expect is not None:
        _expect(operation.expect, result.count)
    return result


def _size(result: Result) -> int:
    """Return roughly how many bytes a result adds to the answer."""
    return sum(map(len, result.documents)) + len(result.ids) + len(result.next or "") + 32


def _key(records: Records, id: Any) -> bytes:
    return order_key(records.collection.codec.cast_id(id))


def _exists(transaction: WriteTransaction, records: Records, id: Any, etag: str | None) -> bool:
    # The ETag is accepted with or without its quotes, which are easy to drop in JSON.
    precondition = None if etag is None else Precondition((etag, f'"{etag}"'))
    return DocumentRef(_key(records, id), (), precondition).exists(transaction, records)


def _expect(expected: int, matched: int) -> None:
    if matched != expected:
        detail = f"The operation was expected to match {expected}, and matched {matched}."
        raise Problem(Code.EXPECTATION_FAILED, detail)
