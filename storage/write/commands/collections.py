"""Commands that define collections."""

from typing import Any

from msgspec.structs import replace

from schemas.definitions import NO_OPTIONS, Definition, Options
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import loads, show
from schemas.indexes import COLLATED_IDS, IndexDefinition
from schemas.placement import Placement
from storage.codec import documents
from storage.engine import balance
from storage.engine.catalog import Collection, codec_for
from storage.engine.effects import Define
from storage.engine.validator import Validator
from storage.read.description import describe
from storage.read.pipeline import check_view
from storage.write.commands.indexes import ConfigureIndex
from storage.write.commands.target import BaseCommand, Target, changed
from storage.write.outcomes import Result
from storage.write.transaction import WriteTransaction


class Create(BaseCommand, tag="Create"):
    """Creates a collection, or does nothing if an identical one exists."""

    name: str
    schema: bytes = b""
    compress_from: int | None = None
    options: Options = NO_OPTIONS

    def execute(self, transaction: WriteTransaction) -> Result:
        existing = transaction.catalog.live.get(self.name)
        if existing is None:
            options, id = self.options, transaction.new_id()
            ids = IndexDefinition(COLLATED_IDS, (("_id", 1),), True, collation=options.collation)
            indexes = (ids,) if options.collation and not options.view_on else ()
            spread = balance.first_spread(transaction.catalog, options.placement)
            definition = Definition(
                id, self.name, self.schema, "live", self.compress_from, indexes, 0, options, spread
            )
            _require_sound(transaction, definition)
            transaction.apply(Define(definition))
        elif _shape(existing.definition) != _shape(self):
            raise Problem(
                Code.COLLECTION_EXISTS,
                f"{show(self.name)} exists with another definition. PATCH changes a schema, a "
                "validator or a placement. For any other change, import into a new collection and "
                "rename that with `replace`.",
            )
        description = describe(transaction, self.name)
        if existing is None and "shards" in description:
            # This writer sees only its own group, but a new collection is empty in all of them.
            empty = {"count": 0, "bytes": 0}
            description["shards"] = dict.fromkeys(definition.spread.holders, empty)
        return Result(created=existing is None, document=documents.pack(description))


class Configure(BaseCommand, tag="Configure"):
    """Changes some of a collection's `Options`, and perhaps one of its indexes with them."""

    name: str
    changes: dict[str, Any]
    index: ConfigureIndex | None = None
    #: Whether the collection gets a new placement, and which.
    places: bool = False
    placement: Placement | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        if self.index:
            self.index.execute(transaction)
        old = transaction.catalog.named(self.name).definition
        placed = {"placement": self.placement} if self.places else {}
        new = replace(old, options=replace(old.options, **self.changes, **placed))
        before, after = (
            (bool(it.options.view_on), bool(it.options.cap_bytes)) for it in (old, new)
        )
        if before != after:
            raise _bad("A collection cannot become capped or a view, nor stop being one.")
        _require_sound(transaction, new)
        transaction.apply(Define(new))
        rebalance(transaction, transaction.catalog.by_id[new.id])
        return Result(document=described(transaction, self.name))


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
        definition = transaction.named(self.name).collection.definition
        if self.to in transaction.catalog.live and (
            self.to == self.name or not self.replace or transaction.catalog.is_view(self.to)
        ):
            advice = (
                "" if self.to == self.name or self.replace else '; send "replace": true to drop it'
            )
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
        return stage(transaction, replace(original, origin=0, spread=original.spread.settled()))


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


def rebalance(transaction: WriteTransaction, collection: Collection) -> bool:
    """Begin a collection's next move, if one is due. It waits for a new index, or a new schema."""
    catalog, definition = transaction.catalog, collection.definition
    if not catalog.atlas or definition.state != "live" or definition.spread.move:
        return False
    if not (move := balance.next_move(catalog, definition, transaction.state.revision + 1)):
        return False
    others = (it.definition for it in catalog.by_id.values())
    if any(it.state == "building" for it in definition.indexes) or any(
        it.state == "staged" and it.origin == definition.identity for it in others
    ):
        return False
    transaction.apply(Define(replace(definition, spread=replace(definition.spread, move=move))))
    return True


def _require_sound(transaction: WriteTransaction, definition: Definition) -> None:
    options = definition.options
    if options.validator:
        Validator(options, codec_for(definition.schema).casts)
    if definition.schema and options.cap_bytes:
        raise _bad("A typed collection cannot be capped.")
    if options.cap_count and not options.cap_bytes:
        raise _bad("Only a capped collection has a greatest count.")
    if options.placement and (options.cap_bytes or options.view_on):
        raise _bad("A capped collection or a view takes no placement, and lives in the group main.")
    if options.placement and options.placement.sharded:
        for index in definition.indexes:
            if index.unique and index.state != "dropped":
                cause = (
                    "a collation"
                    if index.name == COLLATED_IDS
                    else f"the unique index {show(index.name)}"
                )
                raise _bad(
                    f"A collection with {cause} cannot be sharded: only _id is unique across groups."
                )
    if bool(options.pipeline) != bool(options.view_on):
        raise _bad("Only a view has a pipeline.")
    if options.view_on:
        if definition.schema or options.validator or options.cap_bytes or options.pre_images:
            raise _bad(
                "A view has no schema, validator, cap or pre-images.",
                Mongo.OptionNotSupportedOnView,
            )
        check_view(transaction, definition)


def _bad(detail: str, number: int = Mongo.InvalidOptions) -> Problem:
    return Problem(Code.BAD_DEFINITION, detail).numbered(number)


def _shape(definition: Definition | Create) -> object:
    return loads(definition.schema or b"null"), definition.compress_from, definition.options


def described(transaction: WriteTransaction, name: str) -> bytes:
    """Return a collection's encoded description.

    It is stored in the outcome, so a retry with the same idempotency key gets the same answer.
    """
    return documents.pack(describe(transaction, name))


def _publish(transaction: WriteTransaction, definition: Definition) -> None:
    if current := transaction.catalog.live.get(definition.name):
        drop(transaction, current.definition)
    transaction.apply(Define(definition))
