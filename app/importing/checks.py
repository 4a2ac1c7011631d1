"""This module finds the rows that the writer would refuse, before anything is stored."""

from functools import partial
from itertools import chain

from app.importing.report import Report
from app.importing.spool import Batches, Entry, Spool, first_of_each, portions, unpack_record
from app.scratch import scratch_file
from app.service.core import Service
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import describe_key
from storage import budget
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.records import Records, keys_with
from storage.engine.store import Snapshot
from storage.write.commands.documents import duplicate
from storage.write.commands.target import Target, changed


def stored_records(snapshot: Snapshot, target: Target) -> Records:
    records = snapshot.named_or_empty(target.name)
    if records.collection.id and target.id not in (0, records.collection.id):
        raise changed(target.name)
    # A read across groups is started again now or never, so nothing counts twice.
    _ = records.totals
    return records


class Checks:
    """Each batch gets a new snapshot, because a long-lived one would make the data file grow."""

    def __init__(self, service: Service, report: Report, batch_bytes: int) -> None:
        self._service = service
        self._report = report
        self._batch_bytes = batch_bytes

    async def refuse_stored(self, target: Target, batches: Batches) -> None:
        def refuse(batch: list[Entry], snapshot: Snapshot) -> None:
            records = stored_records(snapshot, target)
            records.expect(key for key, _, _ in batch)
            for key, line, packed in batch:
                budget.check()
                if records.has(key):
                    self._report.refuse(line, duplicate(records, unpack_record(packed)))

        while batch := await self._service.compute(partial(next, batches, [])):
            await self._service.read(partial(refuse, batch))

    async def check_indexes(
        self, target: Target, batches: Batches, refuses_held: bool
    ) -> set[bytes]:
        """Refuse the rows that fail the validator or an index, or repeat an earlier line's unique value.

        A value may also be held by another stored record. Then the row is refused with `refuses_held`.
        Otherwise the keys of those records are returned, but for any that the file gives that value too.
        """
        holders, repeaters = set[bytes](), set[bytes]()
        with self._service.store.snapshot() as snapshot:
            collection = snapshot.catalog.by_id.get(target.id)
        if collection is None or not (collection.indexes or collection.validator):
            return holders

        def refuse_repeat(entry: Entry, first: Entry) -> None:
            repeaters.add(unpack_record(entry[2]).body)
            earlier, _ = self._report.locate(first[1], "")
            detail = f"A value that a unique index holds is also on line {earlier}."
            self._report.refuse(entry[1], Problem(Code.DUPLICATE_KEY, detail))

        def find_holders(batch: list[Entry], snapshot: Snapshot) -> None:
            records = stored_records(snapshot, target)
            for found in records.gather(keys_with, [value for value, _, _ in batch]):
                for (_, line, packed), (name, keys) in zip(batch, found, strict=True):
                    budget.check()
                    for key in keys:
                        if key == unpack_record(packed).body:
                            continue
                        if refuses_held:
                            holder = describe_key(key)
                            detail = f"The unique index {show(name)} has this value, from {holder}."
                            self._report.refuse(line, Problem(Code.DUPLICATE_KEY, detail))
                        else:
                            holders.add(key)

        async with scratch_file(self._service.settings.data) as file:
            values = Spool(file)
            await self._service.compute(partial(self._spool_values, collection, batches, values))
            parts = portions(first_of_each(values, refuse_repeat), self._batch_bytes)
            while batch := await self._service.compute(partial(next, parts, [])):
                await self._service.read(partial(find_holders, batch))
        return holders - repeaters

    def _spool_values(self, collection: Collection, batches: Batches, values: Spool) -> None:
        options = collection.options
        is_enforced = options.validation_level != "off" and options.validation_action != "warn"
        validator = collection.validator if is_enforced else None
        for key, line, packed in chain.from_iterable(batches):
            budget.check()
            document = collection.codec.decode(unpack_record(packed))
            if validator and not validator.passes(document):
                self._report.refuse(line, validator.problem(document))
                continue
            for index in collection.indexes:
                try:
                    entries, _, _ = index.entries(document)
                except Problem as problem:
                    self._report.refuse(line, problem)
                    break
                for value in entries if index.definition.unique else ():
                    values.add(line, [Record(index.definition.number.to_bytes(1) + value, key)])
        values.finish()
