"""Commands that define collections."""

from msgspec.structs import replace

from schemas.definitions import Definition
from schemas.errors import Code, Problem
from schemas.extjson import loads, show
from storage.codec import documents
from storage.engine.effects import Define
from storage.read.description import describe
from storage.write.commands.target import BaseCommand, Target, changed
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class Create(BaseCommand, tag="Create"):
    """Creates a collection, or does nothing if an identical one exists."""

    name: str
    schema: bytes = b""
    compress_from: int | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        existing = transaction.catalog.live.get(self.name)
        if existing is None:
            definition = Definition(
                transaction.new_id(), self.name, self.schema, "live", self.compress_from
            )
            transaction.apply(Define(definition))
        elif _shape(existing.definition) != _shape(self):
            raise Problem(
                Code.COLLECTION_EXISTS,
                f"{show(self.name)} exists with another definition. PATCH changes a schema. For any "
                "other change, import into a new collection and rename that with `replace`.",
            )
        return Result(created=existing is None, document=described(transaction, self.name))


class Drop(BaseCommand, tag="Drop"):
    name: str

    def execute(self, transaction: WriteTransaction) -> Result:
        drop(transaction, transaction.catalog.named(self.name).definition)
        return Result()


class Rename(BaseCommand, tag="Rename"):
    name: str
    to: str
    replace: bool = False

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = transaction.catalog.named(self.name).definition
        if self.to in transaction.catalog.live and (self.to == self.name or not self.replace):
            advice = "" if self.to == self.name else '; send "replace": true to drop it'
            raise Problem(Code.COLLECTION_EXISTS, f"{show(self.to)} already exists{advice}.")
        _publish(transaction, replace(definition, name=self.to))
        return Result(document=described(transaction, self.to))


class StageCollection(BaseCommand, tag="Stage"):
    """Makes an empty, hidden collection with another's definition, to be filled and replace it."""

    target: Target

    def execute(self, transaction: WriteTransaction) -> Result:
        original = Definition(0, self.target.name)
        if self.target.id:
            original = self.target.records(transaction).collection.definition
        return stage(transaction, replace(original, origin=0))


class Publish(BaseCommand, tag="Publish"):
    """Makes a staged collection live, and drops the collection that had its name."""

    staged: Target

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = self.staged.records(transaction).collection.definition
        current = transaction.catalog.live.get(definition.name)
        if current and (
            _shape(current.definition) != _shape(definition)
            or [index.definition for index in current.indexes] != list(definition.indexes)
        ):
            raise changed(definition.name)
        _publish(transaction, replace(definition, state="live"))
        return Result()


class Unstage(BaseCommand, tag="Unstage"):
    """Drops a staged collection that will not be published."""

    staged: Target

    def execute(self, transaction: WriteTransaction) -> Result:
        collection = transaction.catalog.by_id.get(self.staged.id)
        if collection and collection.definition.state == "staged":
            drop(transaction, collection.definition)
        return Result()


def stage(transaction: WriteTransaction, definition: Definition) -> Result:
    id = transaction.new_id()
    staged = replace(definition, id=id, state="staged", indexes=definition.live_indexes)
    transaction.apply(Define(staged))
    return Result(collection=id)


def drop(transaction: WriteTransaction, definition: Definition) -> None:
    transaction.apply(Define(replace(definition, state="dropped")))


def _shape(definition: Definition | Create) -> object:
    return loads(definition.schema or b"null"), definition.compress_from


def described(transaction: WriteTransaction, name: str) -> bytes:
    """Return a collection's encoded description.

    It is stored in the outcome, so a retry with the same idempotency key gets the same answer.
    """
    return documents.pack(describe(transaction.named(name)))


def _publish(transaction: WriteTransaction, definition: Definition) -> None:
    if current := transaction.catalog.live.get(definition.name):
        drop(transaction, current.definition)
    transaction.apply(Define(definition))
