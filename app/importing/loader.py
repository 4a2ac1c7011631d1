"""This module sends a spool's records to the writer, in the modes upsert, insert and replace."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import Any

from msgspec import Raw

from app.importing.report import Report
from app.importing.spool import Entry, Spool, portions, unpack_record
from app.scratch import scratch_file
from app.service.core import Service
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import describe_key
from storage import budget
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.engine.records import END
from storage.engine.store import Snapshot
from storage.write.commands.collections import Publish, StageCollection, Unstage
from storage.write.commands.documents import Load, duplicate
from storage.write.commands.target import Target, changed

#: A batch of this size holds about 2,000 `geo` records. That is enough to share the cost of a sync,
#: and few enough that other writes barely wait.
_LOAD_BYTES = 600_000

_Batches = Iterator[list[Entry]]


class Loader:
    """Checks an import's sorted records against the stored data, and stores them in batches."""

    def __init__(self, service: Service, spool: Spool, report: Report) -> None:
        self._service = service
        self._spool = spool
        self._report = report
        self._load_bytes = min(_LOAD_BYTES, service.settings.write_bytes)

    async def upsert(self, target: Target) -> None:
        await self._check_indexes(target)
        await self._load_live(target, self._last_of_each(), replace=True)

    async def insert(self, target: Target) -> None:
        if not self._report.skip:
            batches = self._batches(self._first_of_each())
            # Each batch gets a new snapshot, because a long-lived one would make the data file
            # grow.
            while batch := await self._service.compute(partial(next, batches, [])):
                await self._service.read(partial(self._refuse_stored, target, batch))
        await self._check_indexes(target)
        await self._load_live(target, self._batches(self._first_of_each()), replace=False)

    async def replace(self, target: Target) -> None:
        staged = Target(
            target.name, (await self._service.submit(StageCollection(target))).collection
        )
        try:
            await self._load(staged, self._last_of_each(), replace=True)
            await self._service.submit(Publish(staged))
        except BaseException:
            with suppress(Problem):  # If this fails, maintenance drops the idle staging collection.
                await self._service.submit(Unstage(staged))
            raise

    async def _check_indexes(self, target: Target) -> None:
        """Find the rows that an index would refuse, before anything is stored."""
        with self._service.store.snapshot() as snapshot:
            collection = snapshot.catalog.by_id.get(target.id)
        if self._report.skip or collection is None or not collection.indexes:
            return
        async with scratch_file(self._service.settings.data) as file:
            values = Spool(file, 1 << 62)
            await self._service.compute(partial(self._spool_unique_values, collection, values))
            batches = self._batches(self._unrepeated(iter(values)))
            while batch := await self._service.compute(partial(next, batches, [])):
                await self._service.read(partial(self._refuse_taken, collection, batch))

    def _spool_unique_values(self, collection: Collection, values: Spool) -> None:
        for key, line, packed in chain.from_iterable(self._spool.last_of_each(self._load_bytes)):
            budget.check()
            document = collection.codec.decode(unpack_record(packed))
            for index in collection.indexes:
                try:
                    entries, _, _ = index.entries(document)
                except Problem as problem:
                    self._report.refuse(line, problem)
                for value in entries if index.definition.unique else ():
                    values.add(line, [Record(index.definition.number.to_bytes(1) + value, key)])
        values.finish()

    def _unrepeated(self, values: Iterator[Entry]) -> Iterator[Entry]:
        previous = None
        for entry in values:
            if previous and previous[0] == entry[0]:
                earlier = self._report.locate(previous[1], "")[0]
                detail = f"A value that a unique index holds is also on line {earlier}."
                self._report.refuse(entry[1], Problem(Code.DUPLICATE_KEY, detail))
            yield (previous := entry)

    def _refuse_taken(self, collection: Collection, batch: list[Entry], snapshot: Snapshot) -> None:
        indexes = {
            index.definition.number: index for index in snapshot.records(collection).indexes()
        }
        for value, line, packed in batch:
            budget.check()
            index = indexes[value[0]]
            for hit in index.scan(value[1:], value[1:] + END):
                if (holder := hit.key) != unpack_record(packed).body:
                    name = show(index.definition.name)
                    detail = f"The unique index {name} has this value, from {describe_key(holder)}."
                    self._report.refuse(line, Problem(Code.DUPLICATE_KEY, detail))

    async def _load_live(self, target: Target, batches: _Batches, replace: bool) -> None:
        try:
            await self._load(target, batches, replace)
        except Problem as problem:
            if stored := self._report.imported:
                detail = f"{problem.detail} The import had already stored {stored} records."
                raise Problem(problem.code, detail, **problem.where) from None
            raise

    async def _load(self, target: Target, batches: _Batches, replace: bool) -> None:
        """Store the batches, reading each from the spool while the writer stores the one before."""
        batch = await self._service.compute(partial(next, batches, []))
        while batch:
            storing = asyncio.create_task(self._store(target, batch, replace))
            try:
                await asyncio.sleep(0)  # Let the task send its batch to the writer.
                batch = await self._service.compute(partial(next, batches, []))
            finally:
                await storing

    async def _store(self, target: Target, batch: list[Entry], replace: bool) -> None:
        records: Any = list(map(Raw, map(itemgetter(2), batch)))  # The records are already encoded.
        try:
            result = await self._service.submit(Load(target, records, replace, self._report.skip))
        except Problem as problem:
            if "index" in problem.where:
                line, problem.detail = self._report.locate(
                    batch[problem.where.pop("index")][1], problem.detail
                )
                problem.at(line=line)
            raise
        self._report.imported += result.count
        for index, refusal in result.refused:
            self._report.refuse(batch[index][1], refusal.problem())

    def _batches(self, entries: Iterator[Entry]) -> _Batches:
        return portions(entries, self._load_bytes)

    def _last_of_each(self) -> _Batches:
        yield from self._spool.last_of_each(self._load_bytes)
        self._report.superseded = self._spool.superseded

    def _first_of_each(self) -> Iterator[Entry]:
        first = None
        for entry in self._spool:
            if first and first[0] == entry[0]:
                earlier, _ = self._report.locate(first[1], "")
                detail = f"The _id {describe_key(entry[0])} is also on line {earlier}."
                self._report.refuse(entry[1], Problem(Code.DUPLICATE_KEY, detail, path="_id"))
            else:
                yield (first := entry)

    def _refuse_stored(self, target: Target, batch: list[Entry], snapshot: Snapshot) -> None:
        collection = snapshot.catalog.live.get(target.name)
        if collection is None:
            return
        if target.id not in (0, collection.id):
            raise changed(target.name)
        records = snapshot.records(collection)
        for key, line, packed in batch:
            budget.check()
            if records.has(key):
                self._report.refuse(line, duplicate(records, unpack_record(packed)))
