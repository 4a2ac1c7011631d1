"""Which collection, and which document, a command is for."""

from typing import Any

from msgspec import Struct

from schemas.definitions import Definition
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import STRING, describe_key
from storage.codec import documents
from storage.engine.effects import Define
from storage.engine.records import Records
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class BaseCommand(Struct, array_like=True, gc=False):
    """The base of all commands. A tag names its command between nodes, so tags never change."""


def pack_request(value: Any) -> bytes:
    """Encode part of a request. It is nested, since BSON would move a top-level `_id` first."""
    return documents.pack({"": value})


def unpack_request(packed: bytes) -> Any:
    return documents.unpack(packed)[""]


class Ping(BaseCommand, tag="Ping"):
    """Changes nothing: its answer shows that the writer is working."""

    def execute(self, transaction: WriteTransaction) -> Result:
        return Result()


class Target(Struct, array_like=True, frozen=True, gc=False):
    """A collection as the worker saw it when it prepared a command.

    If the collection has since changed, the command is refused and the worker prepares it again.
    """

    name: str
    #: The collection's id, or 0 if it did not exist.
    id: int
    #: Whether a missing collection counts as an empty one.
    optional: bool = False
    #: Whether the collection's validator applies.
    validates: bool = True

    def records(self, transaction: WriteTransaction, create: bool = False) -> Records:
        collection = transaction.catalog.by_id.get(self.id)
        if collection and collection.name == self.name and collection.definition.state != "dropped":
            if collection.is_view:
                raise collection.refusal_as_view()
            return transaction.records(collection)
        if self.id == 0:
            if create and self.name not in transaction.catalog.live:
                transaction.apply(Define(Definition(transaction.new_id(), self.name)))
            if self.optional and self.name not in transaction.catalog.live:
                return transaction.named_or_empty(self.name)
            collection = transaction.catalog.named(self.name)
            if not collection.definition.schema and collection.definition.compress_from is None:
                return transaction.named(self.name)
        raise changed(self.name)


class Precondition(Struct, array_like=True, frozen=True, gc=False):
    """HTTP's preconditions: lists of entity tags, where `*` stands for any."""

    if_match: tuple[str, ...] | None = None
    if_none_match: tuple[str, ...] | None = None

    def require_match(self, etag: str | None) -> None:
        if self.if_match is not None and not (etag and {etag, "*"} & set(self.if_match)):
            now = f"its ETag is {etag}" if etag else "it does not exist"
            raise Problem(Code.PRECONDITION_FAILED, f"The document fails If-Match: {now}.")

    def is_known(self, etag: str | None) -> bool:
        return bool(etag and {etag, f"W/{etag}", "*"} & set(self.if_none_match or ()))


class DocumentRef(Struct, array_like=True, frozen=True, gc=False):
    """A reference to one document by its key, with the preconditions that it must meet."""

    key: bytes
    #: The keys of the other ids that the text in the URL could have meant, such as 7 and "7". None
    #: of them existed when the worker resolved the id.
    rivals: tuple[bytes, ...] = ()
    precondition: Precondition | None = None

    def exists(
        self, transaction: WriteTransaction, records: Records, required: bool = False
    ) -> bool:
        """Test the preconditions. Only they read the document, so a damaged one can be replaced."""
        if any(map(records.has, self.rivals)):
            raise changed(records.collection.name)
        exists = records.has(self.key)
        if self.rivals and not exists and not self.key.startswith(STRING):
            # The worker chose this id because its document existed, and that document has gone.
            raise changed(records.collection.name)
        # A request that would fail anyway ignores its preconditions (RFC 9110, 13.2.1).
        if required and not exists:
            raise not_found(records.collection.name, describe_key(self.key))
        if self.precondition:
            stored = records.get(self.key)
            etag = None if stored is None else transaction.etag(stored)
            self.precondition.require_match(etag)
            if self.precondition.is_known(etag):
                detail = f"The document fails If-None-Match: it exists, with the ETag {etag}."
                raise Problem(Code.PRECONDITION_FAILED, detail)
        return exists


def not_found(collection: str, id: str) -> Problem:
    return Problem(Code.DOCUMENT_NOT_FOUND, f"{show(collection)} has no document {id}.")


def changed(name: str) -> Problem:
    detail = f"The collection {show(name)} changed while the write was being prepared; try again."
    return Problem(Code.COLLECTION_CHANGED, detail)
