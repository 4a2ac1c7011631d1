"""Commands that give a typed collection a new schema, while it is read and written.

`StageSchema` makes a hidden collection with the new schema. Each `Convert` first replays into it what
has been written to the records that it already has, and then copies some more. So after each step, the
copy equals the original's records below some key. The step that copies the last one also swaps the two
collections. Until then the original is untouched, so a failure or a kill loses nothing.

If other groups hold the collection, each converts its own part. Then `Seal` stops the writes, each
converts what is left, and `Swap` swaps the two collections in `main`.
"""

from collections.abc import Iterator
from time import monotonic

from msgspec import Struct, msgpack
from msgspec.structs import replace

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.placement import IN_MAIN
from schemas.values import Document
from storage.engine import history
from storage.engine.catalog import codec_for
from storage.engine.effects import Define, Delete, Effect, Put
from storage.engine.index import IndexCodec
from storage.engine.records import END, Records
from storage.query.paths import descend, split
from storage.write import fence
from storage.write.commands.collections import described, drop, stage
from storage.write.commands.documents import store
from storage.write.commands.target import BaseCommand, Target, changed
from storage.write.outcomes import Result
from storage.write.transaction import UNLIMITED, WriteTransaction

_COPY_SECONDS, _COPY_BYTES = 0.025, 4 << 20


class StageSchema(BaseCommand, tag="StageSchema"):
    target: Target
    schema: bytes

    def execute(self, transaction: WriteTransaction) -> Result:
        original = self.target.records(transaction).collection.definition
        if original.spread.move:
            detail = (
                f"{show(original.name)} is being moved between groups; try again once that is done."
            )
            raise Problem(Code.COLLECTION_CHANGED, detail)
        for index in original.indexes:
            if index.state == "building":
                detail = f"The index {show(index.name)} is being built; try again once it is done."
                raise Problem(Code.INDEX_CONFLICT, detail)
            if index.state == "live":  # This refuses an index that the new schema cannot have.
                IndexCodec(index, codec_for(self.schema).casts)
        return stage(transaction, replace(original, schema=self.schema, origin=original.identity))


class Progress(Struct, array_like=True, gc=False):
    """The copy has the records whose keys are below `start`, as they were at `revision`."""

    start: bytes = b""
    revision: int = 0


class Convert(BaseCommand, tag="Convert"):
    """Takes one step. The result is `created` if no record is left to copy.

    Its `document` is the collection's description after a swap, and otherwise the encoded `Progress`.
    """

    target: Target
    staged: Target
    #: The dotted paths of the fields whose values are left behind.
    dropped: list[str]
    progress: Progress
    swaps: bool = True

    def execute(self, transaction: WriteTransaction) -> Result:
        original, copy = self.target.records(transaction), self.staged.records(transaction)
        transaction.byte_limit = UNLIMITED
        if self.swaps and original.collection.definition.spread != IN_MAIN:
            raise changed(self.target.name)
        if copy.collection.definition.seals:  # A write that was prepared before must be copied too.
            fence.require_unprepared(transaction, self.target.id)
        # The replay may take longer than the copying does, so that it gains on any rate of writes.
        closing, start = monotonic() + transaction.limits.write_seconds / 4, self.progress.start
        for revision, effect in self._later_effects(transaction):
            self._replay(transaction, original, copy, effect)
            if monotonic() > closing:
                return Result(document=msgpack.encode(Progress(start, revision)))
        closing, most = min(closing, monotonic() + _COPY_SECONDS), transaction.bytes + _COPY_BYTES
        for key, stored in original.walk(start):
            self._put(transaction, copy, key, original.decode(stored))
            if monotonic() > closing or transaction.bytes > most:
                progress = Progress(key + b"\0", transaction.state.revision)
                return Result(document=msgpack.encode(progress))
        if self.swaps:
            return Swap(self.target, self.staged).execute(transaction)
        return Result(
            created=True, document=msgpack.encode(Progress(END, transaction.state.revision))
        )

    def _later_effects(self, transaction: WriteTransaction) -> Iterator[tuple[int, Effect]]:
        if not self.progress.start:
            return
        since, pending = self.progress.revision, list(transaction.effects)
        first_pending = transaction.state.revision - len(pending) + 1
        try:
            for entry, _ in history.entries(transaction, since):
                yield from (it for it in enumerate(entry.effects, entry.revision) if it[0] > since)
        except Problem as problem:
            is_lost = problem.code is Code.TOKEN_EXPIRED
            raise (changed(self.target.name) if is_lost else problem) from None
        yield from (it for it in enumerate(pending, first_pending) if it[0] > since)

    def _replay(
        self, transaction: WriteTransaction, original: Records, copy: Records, effect: Effect
    ) -> None:
        match effect:
            case Put(self.target.id, record) if record.key < self.progress.start:
                self._put(transaction, copy, record.key, original.collection.codec.decode(record))
            case Delete(self.target.id, key) if key < self.progress.start:
                transaction.apply(replace(effect, collection=self.staged.id))

    def _put(
        self, transaction: WriteTransaction, copy: Records, key: bytes, document: Document
    ) -> None:
        for path in self.dropped:
            *parents, name = split(path)
            if isinstance(parent := descend(document, tuple(parents))[0], dict):
                parent.pop(name, None)
        try:
            record = copy.collection.codec.encode(document)[1]
            if record.key != key:
                raise Problem(Code.INVALID_DOCUMENT, "Its _id would change.", path="_id")
            store(transaction, copy, record, replace=True, validates=False)
        except Problem as problem:
            if problem.code.status >= 500:
                raise
            detail = f"The record {show(document['_id'])} does not fit the schema. {problem.detail}"
            raise Problem(Code.INVALID_DOCUMENT, detail, **problem.where) from None


class Seal(BaseCommand, tag="Seal"):
    target: Target
    staged: Target

    def execute(self, transaction: WriteTransaction) -> Result:
        definition = self.staged.records(transaction).collection.definition
        transaction.apply(Define(replace(definition, seals=self.target.id)))
        return Result()


class Swap(BaseCommand, tag="Swap"):
    target: Target
    staged: Target

    def execute(self, transaction: WriteTransaction) -> Result:
        old, new = (
            it.records(transaction).collection.mirrored for it in (self.target, self.staged)
        )
        if (old.indexes, old.options) != (new.indexes, new.options):
            raise changed(old.name)
        # In this order, the name is never without a collection, so change feeds go on.
        transaction.apply(Define(replace(new, state="live", seals=0)))
        drop(transaction, transaction.catalog.by_id[old.id].definition)
        return Result(created=True, document=described(transaction, new.name))
