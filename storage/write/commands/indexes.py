"""Commands that define and build indexes.

An index is built online, while writes continue. Once `DeclareIndex` has run, every write maintains
the index. Meanwhile `FillIndex` adds the existing records a few at a time, and finally
`PublishIndex` lets queries use it. Adding a record twice is harmless, so neither a concurrent write
nor a second builder needs a lock.
"""

from time import monotonic

from msgspec.structs import replace

from schemas.definitions import Definition
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import COLLATED_IDS, MAX_INDEXES, PRIMARY, IndexDefinition, is_wildcard
from schemas.placement import IN_MAIN
from storage.engine.effects import Backfill, Define
from storage.engine.index import IndexCodec
from storage.engine.records import END
from storage.write import fence
from storage.write.commands.target import BaseCommand, Target
from storage.write.outcomes import Result
from storage.write.transaction import UNLIMITED, WriteTransaction

_FILL_SECONDS, _FILL_BYTES = 0.04, 8 << 20
_STEP_RECORDS, _STEP_BYTES = 2000, 2 << 20


class DeclareIndex(BaseCommand, tag="DeclareIndex"):
    """Adds an index to a collection's definition. The result is `created` unless it was live."""

    target: Target
    index: IndexDefinition

    def execute(self, transaction: WriteTransaction) -> Result:
        records = self.target.records(transaction, create=True)
        definition, wanted = records.collection.definition, self.index
        if wanted.collation is None:
            wanted = replace(wanted, collation=definition.options.collation)
        # This call only refuses a bad path or filter.
        IndexCodec(wanted, records.collection.codec.casts)
        building = (index for index in definition.indexes if index.state == "building")
        current = [*definition.listed_indexes, *building]
        for index in current:
            if replace(index, number=0, state="live", build=0, remarks=wanted.remarks) == wanted:
                return _declared(definition, index, created=index.state != "live")
            if (
                index.name == wanted.name
                or _same_entries(index, wanted)
                or (index.text and wanted.text)
            ):
                detail = f"It conflicts with the index {show(index.as_document(), 300)}; drop that first."
                number = (
                    Mongo.IndexKeySpecsConflict
                    if index.name == wanted.name
                    and not (_same_entries(index, wanted) or wanted.text)
                    else Mongo.IndexOptionsConflict
                )
                raise Problem(Code.INDEX_CONFLICT, detail).numbered(number)
        if wanted.unique:
            _require_whole(definition)
        if len(current) > MAX_INDEXES:
            raise Problem(Code.LIMIT_EXCEEDED, f"A collection may have {MAX_INDEXES} indexes.")
        free = set(range(256)).difference(index.number for index in definition.indexes)
        if not free:
            raise Problem(Code.OVERLOADED, "Dropped indexes are still being reclaimed; try again.")
        new = replace(wanted, number=min(free))
        if definition.spread != IN_MAIN or records.totals.count:
            new = replace(new, state="building", build=transaction.state.revision)
        transaction.apply(Define(replace(definition, indexes=(*definition.indexes, new))))
        return _declared(definition, new, created=True)


class FillIndex(BaseCommand, tag="FillIndex"):
    """Adds the next records to an index. Their entries are sorted, and written as one run.

    The result's `document` is the `start` of the next command, or is empty if no record is left.
    """

    target: Target
    index: IndexDefinition
    #: The least key of a record to add.
    start: bytes

    def execute(self, transaction: WriteTransaction) -> Result:
        records, start = self.target.records(transaction), self.start
        definition = records.collection.definition
        number = _still(definition, self.index).number
        if self.index.unique:  # A prepared value was checked against only the entries made so far.
            fence.require_unprepared(transaction, definition.id)
        closing = monotonic() + min(_FILL_SECONDS, transaction.limits.write_seconds / 4)
        transaction.byte_limit, most = UNLIMITED, transaction.bytes + _FILL_BYTES
        while keys := records.keys(start, END, _STEP_RECORDS):
            count = transaction.backfill(Backfill(definition.id, number, keys), _STEP_BYTES)
            start = keys[count - 1] + b"\0"
            if monotonic() > closing or transaction.bytes > most:
                return Result(document=start)
        return Result()


class PublishIndex(BaseCommand, tag="PublishIndex"):
    target: Target
    index: IndexDefinition

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = self.target.records(transaction).collection.definition
        change_index(transaction, definition, _built(_still(definition, self.index)))
        return Result(created=True)


class AbandonIndex(BaseCommand, tag="AbandonIndex"):
    """Drops an index whose build has failed, unless another builder has published it."""

    collection: int
    index: IndexDefinition

    def execute(self, transaction: WriteTransaction) -> Result:
        collection = transaction.catalog.by_id.get(self.collection)
        for index in collection.definition.indexes if collection else ():
            if collection and replace(index, collation=self.index.collation) == self.index:
                change_index(transaction, collection.definition, replace(index, state="dropped"))
        return Result()


class DropIndex(BaseCommand, tag="DropIndex"):
    collection: str
    name: str

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = transaction.named(self.collection).collection.definition
        if self.name in (PRIMARY, COLLATED_IDS):
            raise Problem(Code.BAD_PARAMETER, f"The primary key, {PRIMARY}, cannot be dropped.")
        for index in definition.indexes:
            if index.name == self.name and index.state != "dropped":
                change_index(transaction, definition, replace(index, state="dropped"))
                return Result()
        raise _not_found(self.collection, self.name)


class ConfigureIndex(BaseCommand, tag="ConfigureIndex"):
    """Hides or shows an index, or changes when its documents expire. None leaves either as it is."""

    collection: str
    name: str
    hidden: bool | None = None
    expire_after_seconds: int | None = None

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = transaction.named(self.collection).collection.definition
        index = next((it for it in definition.listed_indexes if it.name == self.name), None)
        if index is None:
            raise _not_found(self.collection, self.name)
        if index.name == PRIMARY:
            raise Problem(Code.BAD_PARAMETER, f"The primary key, {PRIMARY}, cannot be changed.")
        if self.hidden is not None:
            index = replace(index, hidden=self.hidden)
        if self.expire_after_seconds is not None:
            if [kind in (1, -1) and not is_wildcard(path) for path, kind in index.keys] != [True]:
                detail = "Documents can expire only by an index of a single key, 1 or -1."
                raise Problem(Code.BAD_DEFINITION, detail).numbered(Mongo.InvalidOptions)
            index = replace(index, expire_after_seconds=self.expire_after_seconds)
        change_index(transaction, definition, index)
        return Result()


def change_index(
    transaction: WriteTransaction, definition: Definition, changed: IndexDefinition
) -> None:
    indexes = tuple(changed if i.number == changed.number else i for i in definition.indexes)
    transaction.apply(Define(replace(definition, indexes=indexes)))


def _not_found(collection: str, name: str) -> Problem:
    return Problem(Code.INDEX_NOT_FOUND, f"{show(collection)} has no index named {show(name)}.")


def _require_whole(definition: Definition) -> None:
    if (placement := definition.options.placement) and placement.sharded:
        detail = "A sharded collection can have no unique index: only _id is unique across groups."
        raise Problem(Code.BAD_DEFINITION, detail)
    if len(definition.spread.holders) > 1:
        detail = "A unique index must wait until the collection has been moved into one group."
        raise Problem(Code.INDEX_CONFLICT, detail)


def _declared(definition: Definition, index: IndexDefinition, created: bool) -> Result:
    building = index.number if index.state == "building" else None
    return Result(created, collection=definition.id, building=building, build=index.build)


def being_built(index: IndexDefinition, declared: Result) -> IndexDefinition | None:
    """Return the index that a `DeclareIndex` left to be filled, if there is one."""
    if declared.building is None:
        return None
    return replace(index, number=declared.building, state="building", build=declared.build)


def _built(index: IndexDefinition) -> IndexDefinition:
    return replace(index, state="live", build=0)


def _still(definition: Definition, declared: IndexDefinition) -> IndexDefinition:
    for index in definition.indexes:
        # The worker does not know which collation an index has taken from its collection.
        known = (
            replace(declared, collation=index.collation) if declared.collation is None else declared
        )
        if index in (known, _built(known)):
            return index
    detail = f"The index {show(declared.name)} was dropped while it was being built."
    raise Problem(Code.INDEX_CONFLICT, detail)


def _same_entries(one: IndexDefinition, other: IndexDefinition) -> bool:
    fields = (
        "keys",
        "unique",
        "sparse",
        "partial_filter",
        "clustering",
        "collation",
        "wildcard_projection",
    )
    return all(getattr(one, field) == getattr(other, field) for field in fields)
