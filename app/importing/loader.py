"""This module sends a spool's records to the writer, in each of the modes."""

import asyncio
from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from typing import Any

from msgspec import Raw

from app.importing.checks import Checks
from app.importing.differences import Differences
from app.importing.report import Report
from app.importing.spool import Batches, Entry, Spool, first_of_each, portions
from app.scratch import scratch_file
from app.service.core import Service
from app.service.staging import staged
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.ordering import describe_key
from storage.write.commands.collections import Publish, StageCollection
from storage.write.commands.documents import Load
from storage.write.commands.target import Target
from storage.write.commands.updates import DeleteWhere, Where

#: A batch of this size holds about 2,000 `geo` records. That is enough to share the cost of a sync,
#: and few enough that other writes barely wait.
_LOAD_BYTES = 600_000


class Loader:
    """Checks an import's sorted records against the stored data, and stores them in batches."""

    def __init__(
        self, service: Service, spool: Spool, report: Report, options: ImportOptions
    ) -> None:
        self._service = service
        self._spool = spool
        self._report = report
        self._options = options
        self._load_bytes = min(_LOAD_BYTES, service.settings.write_bytes)
        self._checks = Checks(service, report, self._load_bytes)

    async def run(self, target: Target) -> None:
        options, checks = self._options, self._checks
        is_insert = options.mode == "insert"
        if options.mode == "sync" or options.dry_run:
            await self._sync(target)
        elif options.mode == "replace":
            await self._replace(target)
        else:
            if not self._report.skip:
                if is_insert:
                    await checks.refuse_stored(target, self._first_of_each())
                await checks.check_indexes(target, self._last_of_each(), refuses_held=True)
            await self._load_live(target, self._winners(), replace=not is_insert)

    async def _replace(self, target: Target) -> None:
        async with staged(self._service, StageCollection(target)) as copy:
            await self._load(copy, self._last_of_each(), replace=True)
            await self._require_size(target, self._report.imported)
            await self._service.submit(Publish(copy))

    async def _sync(self, target: Target) -> None:
        """Find how the records differ from those stored. Unless this is a dry run, write that."""
        options, report, data = self._options, self._report, self._service.settings.data
        async with scratch_file(data) as changes, scratch_file(data) as removals:
            found = Differences(Spool(changes), Spool(removals), report, options)
            await self._compare(target, found)
            skipped, errors = report.skipped, list(report.errors)
            batches = self._spool.last_of_each(self._load_bytes)
            holders = await self._checks.check_indexes(target, batches, not options.takes_all)
            total = found.incoming - (report.skipped - skipped)
            await self._require_size(target, total)
            if options.dry_run:
                report.imported = total
            else:
                # The writer refuses again the rows that the check of the indexes has refused.
                report.skipped, report.errors = skipped, errors
                await self._write(target, found, holders)

    async def _compare(self, target: Target, found: Differences) -> None:
        batches = self._winners()
        while batch := await self._service.compute(partial(next, batches, [])):
            await self._service.read(partial(found.compare, target, batch))
        await self._service.read(partial(found.finish, target))
        self._report.differences = found.counts

    async def _write(self, target: Target, found: Differences, holders: set[bytes]) -> None:
        """Write the differences. `holders` are the keys of records whose unique values others take.

        Those records must make way first. All the other removals follow the additions, so that no
        lookup misses while one network gives way to others.
        """
        await self._delete(target, ((key, 0, key) for key in holders))
        await self._load_live(target, found.changes.last_of_each(self._load_bytes), replace=True)
        await self._delete(target, iter(found.removals))
        self._report.imported += found.counts["unchanged"]

    async def _require_size(self, target: Target, count: int) -> None:
        if (share := self._options.max_shrink) is None:
            return
        before = await self._service.read(lambda it: it.named_or_empty(target.name).totals.count)
        if before - count > share * before + 1e-9:
            detail = (
                f"{show(target.name)} has {before} records and would have {count}, which loses more "
                "than max_shrink allows. Nothing was changed."
            )
            raise Problem(Code.WOULD_SHRINK, detail)

    async def _delete(self, target: Target, entries: Iterator[Entry]) -> None:
        batches = portions(entries, self._load_bytes // 2)
        while batch := await self._service.compute(partial(next, batches, [])):
            where = Where.of({}, many=True)
            where.among = [key for key, _, _ in batch]
            await self._service.submit(DeleteWhere(target, where))

    async def _load_live(self, target: Target, batches: Batches, replace: bool) -> None:
        try:
            await self._load(target, batches, replace)
        except Problem as problem:
            if stored := self._report.imported:
                detail = f"{problem.detail} The import had already stored {stored} records."
                raise Problem(problem.code, detail, **problem.where) from None
            raise

    async def _load(self, target: Target, batches: Batches, replace: bool) -> None:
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

    def _winners(self) -> Batches:
        """Return one entry for each id: the first in the mode `insert`, and otherwise the last."""
        return self._first_of_each() if self._options.mode == "insert" else self._last_of_each()

    def _last_of_each(self) -> Batches:
        yield from self._spool.last_of_each(self._load_bytes)
        self._report.superseded = self._spool.superseded

    def _first_of_each(self) -> Batches:
        def refuse(entry: Entry, first: Entry) -> None:
            earlier, _ = self._report.locate(first[1], "")
            detail = f"The _id {describe_key(entry[0])} is also on line {earlier}."
            self._report.refuse(entry[1], Problem(Code.DUPLICATE_KEY, detail, path="_id"))

        return portions(first_of_each(self._spool, refuse), self._load_bytes)
