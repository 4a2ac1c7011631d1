"""This folder imports a file of any size, in bounded memory, while other requests go on.

    upload ──> unpacked scratch files ──> rows ──> records, sorted in a spool ──> Load, Load, …

The *spool* is a scratch file in which the records are sorted by key. Nothing reaches the writer
until every row has been validated, so `on_error=abort` stores nothing even if only the last row is
bad. Sorting brings together the rows that share an id. It also lets LMDB fill each page once,
whereas keys in random order would dirty a page for every record.

The records are stored in many write transactions, so only `mode=replace` is atomic. It loads a
hidden staging collection, which one command then publishes.

This folder may import `service` and the layers below it, and never a front end.
"""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import ExitStack, closing
from functools import partial
from tempfile import TemporaryFile
from typing import BinaryIO

from app import formats
from app.formats.containers import unpack
from app.formats.mapping import Mapping
from app.formats.rows import Destination, Row
from app.importing.encoder import Encoder
from app.importing.loader import Loader
from app.importing.report import Report
from app.importing.spool import Spool
from app.scratch import scratch_file
from app.service.core import Service, destination
from app.settings import Settings
from schemas import extjson
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.ready_made import READY_MADE
from storage import budget
from storage.codec.rows import RowCodec
from storage.engine.catalog import Codec, codec_for, schema_bytes
from storage.write.commands.collections import Create
from storage.write.commands.target import changed

_SAMPLE_RECORDS = 5

#: Each import's memory is bounded, so limiting their number bounds a worker's memory. Any further
#: imports wait with their uploads already on disk.
_running = asyncio.Semaphore(2)


async def import_file(
    service: Service, name: str, content: AsyncIterator[bytes], options: ImportOptions
) -> Report:
    settings = service.settings
    report = Report(skip=options.on_error == "skip", sample=[] if options.dry_run else None)
    async with scratch_file(settings.data) as upload, scratch_file(settings.data) as runs:
        async for part in content:
            upload.write(part)
        upload.flush()
        async with _running:
            await service.consistency.catch_up()
            with service.store.snapshot() as snapshot:
                target, codec = destination(snapshot, name)
            schema = schema_bytes(READY_MADE[options.schema_]) if options.schema_ else b""
            is_new = bool(schema) and not target.id
            codec = codec_for(schema) if is_new else codec
            spool = Spool(runs, settings.write_bytes)
            await service.compute(
                partial(_Reading(codec, options, spool, report).run, upload, settings)
            )
            await asyncio.to_thread(upload.close)  # The records may need the upload's disk space.
            if options.takes_all and not spool:
                _refuse_accidental_emptying(options, report)
            if is_new and not options.dry_run:
                await service.submit(Create(name, schema))
                await service.consistency.catch_up()
                with service.store.snapshot() as snapshot:
                    target, _ = destination(snapshot, name)
                    created = snapshot.named(name).collection.definition.schema
                if extjson.loads(created or b"null") != extjson.loads(schema):
                    raise changed(name)
            await Loader(service, spool, report, options).run(target)
    return report


class _Reading:
    """Reads and validates an upload's files, and adds their records to a spool."""

    def __init__(self, codec: Codec, options: ImportOptions, spool: Spool, report: Report) -> None:
        self._codec = codec
        self._spool = spool
        self._report = report
        schema = codec.layout.schema if isinstance(codec, RowCodec) else None
        self._destination = Destination(options, schema)
        self._encoder = Encoder(codec, self._destination)
        self._mapping = Mapping(self._destination)

    def run(self, upload: BinaryIO, settings: Settings) -> None:
        mapping = self._mapping
        with ExitStack() as stack:

            def scratch() -> BinaryIO:
                return stack.enter_context(TemporaryFile(dir=settings.data))

            files = unpack(upload, settings.import_bytes, scratch)
            sources = formats.recognise(files, self._destination, mapping.targets.is_known)
            mapping.require_renamed(sources.values())
            for name, source in sources.items():
                with formats.naming(name, len(files)), closing(mapping.rows(source)) as rows:
                    self._add(rows, self._report.begin(name if len(files) > 1 else ""))
        mapping.ledger.require_use()
        self._report.describe(list(sources.values()), mapping.ledger)
        self._spool.finish()

    def _add(self, rows: Iterable[tuple[int, Row]], base: int) -> None:
        check, encoder, sample = budget.current().check, self._encoder, self._report.sample
        for line, row in rows:
            check()
            if isinstance(row, Problem):
                self._report.refuse(base + line, row)
            elif isinstance(row, list) and len(row) > encoder.max_rows:
                starts = range(0, len(row), encoder.max_rows)
                self._add(((line + at, row[at : at + encoder.max_rows]) for at in starts), base)
            elif row is not None:
                try:
                    records = encoder.encode(row)
                    self._spool.add(base + line, records, step=int(type(row) is list))
                except Problem as problem:
                    if isinstance(row, list):  # Add the rows one at a time, to find the bad ones.
                        self._add(enumerate(row, line), base)
                    else:
                        self._report.refuse(base + line, self._mapping.ledger.explained(problem))
                else:
                    if sample is not None:
                        sample += map(self._codec.to_json, records[: _SAMPLE_RECORDS - len(sample)])


def _refuse_accidental_emptying(options: ImportOptions, report: Report) -> None:
    """Refuse to replace a collection with nothing, unless the client clearly means to.

    A failed download leaves an error page or an empty file, and that should erase no data.
    """
    if report.errors:
        line, message = report.locate(*report.errors[0])
        detail = f"{message} No row is good, so nothing was changed."
        raise Problem(Code.INVALID_ROW, detail, line=line)
    if options.format is None:
        detail = "The file has no rows; to empty the collection with it, name its format."
        raise Problem(Code.UNREADABLE_FILE, detail)
