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
from tempfile import TemporaryFile
from typing import BinaryIO

from app import formats
from app.formats.containers import unpack
from app.formats.rows import Destination, Row
from app.importing.encoder import Encoder
from app.importing.loader import Loader
from app.importing.report import Report
from app.importing.spool import Spool
from app.scratch import scratch_file
from app.service.core import Service, destination
from app.settings import Settings
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.extjson import show
from storage import budget
from storage.codec.rows import RowCodec

#: Each import's memory is bounded, so limiting their number bounds a worker's memory. Any further
#: imports wait with their uploads already on disk.
_running = asyncio.Semaphore(2)


async def import_file(
    service: Service, name: str, content: AsyncIterator[bytes], options: ImportOptions
) -> Report:
    settings = service.settings
    report = Report(skip=options.on_error == "skip")
    async with scratch_file(settings.data) as upload, scratch_file(settings.data) as runs:
        async for part in content:
            upload.write(part)
        upload.flush()
        async with _running:
            await service.consistency.catch_up()
            with service.store.snapshot() as snapshot:
                target, codec = destination(snapshot, name)
            encoder = Encoder(name, codec, report.dropped)
            spool = Spool(runs, settings.write_bytes)
            schema = codec.layout.schema if isinstance(codec, RowCodec) else None
            into = Destination(options, schema, report.dropped)
            await service.compute(lambda: _validate(upload, settings, into, encoder, spool, report))
            await asyncio.to_thread(upload.close)  # The records may need the upload's disk space.
            if options.mode == "replace" and not spool:
                _refuse_accidental_emptying(options, report)
            loader = Loader(service, spool, report)
            modes = {"upsert": loader.upsert, "insert": loader.insert, "replace": loader.replace}
            await modes[options.mode](target)
    return report


def _validate(
    upload: BinaryIO,
    settings: Settings,
    into: Destination,
    encoder: Encoder,
    spool: Spool,
    report: Report,
) -> None:
    with ExitStack() as stack:
        files = unpack(
            upload,
            settings.import_bytes,
            lambda: stack.enter_context(TemporaryFile(dir=settings.data)),
        )
        for name, rows in formats.read(files, into):
            try:
                _add(
                    stack.enter_context(closing(rows)),
                    report.begin(name if len(files) > 1 else ""),
                    encoder,
                    spool,
                    report,
                )
            except Problem as problem:
                if problem.code is Code.UNREADABLE_FILE and len(files) > 1:
                    problem.detail = f"In {show(name)}: {problem.detail}"
                raise
    spool.finish()


def _add(
    rows: Iterable[tuple[int, Row]], base: int, encoder: Encoder, spool: Spool, report: Report
) -> None:
    check = budget.current().check
    for line, row in rows:
        check()
        if isinstance(row, Problem):
            report.refuse(base + line, row)
        elif isinstance(row, list) and len(row) > encoder.max_rows:
            starts = range(0, len(row), encoder.max_rows)
            parts = ((line + at, row[at : at + encoder.max_rows]) for at in starts)
            _add(parts, base, encoder, spool, report)
        elif row is not None:
            try:
                spool.add(base + line, encoder.encode(row), step=int(type(row) is list))
            except Problem as problem:
                if isinstance(row, list):  # Add the rows one at a time, to find the bad ones.
                    _add(enumerate(row, line), base, encoder, spool, report)
                else:
                    report.refuse(base + line, problem)


def _refuse_accidental_emptying(options: ImportOptions, report: Report) -> None:
    """Refuse to replace a collection with nothing, unless the client clearly means to.

    A failed download leaves an error page or an empty file, and that should erase no data.
    """
    if report.errors:
        line, message = report.locate(*report.errors[0])
        detail = f"{message} No row is good, so nothing was replaced."
        raise Problem(Code.INVALID_ROW, detail, line=line)
    if options.format is None:
        detail = "The file has no rows; to empty the collection with it, name its format."
        raise Problem(Code.UNREADABLE_FILE, detail)
