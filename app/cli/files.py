"""This module is the command `lodestore import`."""

import gzip
import os
import shutil
import stat
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import Annotated, Any, BinaryIO

import httpx
import orjson
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.cli.client import DEFAULT_URL, Url, answer, collection_path, connect, located
from app.cli.common import flag, option
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Failure, Problem
from schemas.validation import validate

_PART_BYTES = 1 << 20
_DIFFERENCES = ("added", "changed", "unchanged", "removed")

_option = partial(option, ImportOptions)


def import_files(
    collection: str,
    files: list[Path],
    format: Annotated[str | None, _option("format")] = None,
    mode: Annotated[str, _option("mode")] = "upsert",
    on_error: Annotated[str, _option("on_error")] = "abort",
    map: Annotated[list[str] | None, _option("map")] = None,
    columns: Annotated[str | None, _option("columns")] = None,
    records: Annotated[str | None, _option("records")] = None,
    sheet: Annotated[str | None, _option("sheet")] = None,
    schema: Annotated[str | None, _option("schema_")] = None,
    dry_run: Annotated[bool, flag(ImportOptions, "dry_run")] = False,
    max_shrink: Annotated[float | None, _option("max_shrink")] = None,
    encoding: Annotated[str | None, _option("encoding")] = None,
    delimiter: Annotated[str | None, _option("delimiter")] = None,
    decimal: Annotated[str | None, _option("decimal")] = None,
    header_line: Annotated[int | None, _option("header_line")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Load files into a collection, through a running server. The file - is standard input."""
    given = {name: value for name, value in locals().items() if value is not None}
    flags = {name: given[name] for name in given.keys() - {"collection", "files", "url"}}
    paths = [Path("/dev/stdin") if str(path) == "-" else path for path in files]
    try:
        options = validate(ImportOptions, flags, Code.BAD_PARAMETER)
        for path in paths:
            path.stat()  # A misspelt file name should stop the command before anything is stored.
        with connect(url) as client:
            # The files are sent as one zip when they must be imported together: GeoLite2's blocks
            # file needs its locations file, and `replace` or `sync` must take all the files at once.
            if len(paths) > 1 and (options.takes_all or any(_is_geolite(path) for path in paths)):
                with _bundle(paths) as file:
                    _send(client, collection, f"{len(paths)} files", file, options)
                return
            for path in paths:
                with path.open("rb") as file:
                    _send(client, collection, str(path), file, options)
    except Problem as problem:
        raise Failure(problem.detail) from None
    except OSError as error:
        raise Failure(f"Cannot read {error.filename or 'the file'}: {error.strerror}.") from None


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO | gzip.GzipFile]:
    """Open a file, and unpack it if it is a `.gz`. A browser may have done that, and kept the name."""
    with path.open("rb") as file:
        is_packed = path.suffix == ".gz" and file.peek(2).startswith(b"\x1f\x8b")
        try:
            yield gzip.GzipFile(fileobj=file) if is_packed else file
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise Failure(f"{path} is damaged or incomplete.") from None


def _is_geolite(path: Path) -> bool:
    if not path.is_file():
        return False
    with _opened(path) as file:
        return b"geoname_id" in file.readline(1000).lower()


@contextmanager
def _bundle(paths: list[Path]) -> Iterator[BinaryIO]:
    with TemporaryFile() as bundle:
        with zipfile.ZipFile(bundle, "w") as archive:
            for number, path in enumerate(paths, 1):
                name = f"{number}:{path.name.removesuffix('.gz')}"
                with _opened(path) as file, archive.open(name, "w", force_zip64=True) as member:
                    shutil.copyfileobj(file, member)
        bundle.seek(0)
        yield bundle


def _send(
    client: httpx.Client, collection: str, name: str, file: BinaryIO, options: ImportOptions
) -> None:
    with _progress() as progress:
        status = os.fstat(file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        response = client.post(
            f"{collection_path(collection)}/import",
            params=options.model_dump(exclude_defaults=True, by_alias=True),
            headers={} if size is None else {"Content-Length": str(size)},
            content=_parts(file, Path(name).name, size, progress),
        )
    _print_report(name, answer(response, name), options.dry_run)


def _progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not sys.stderr.isatty(),
    )


def _parts(file: BinaryIO, name: str, size: int | None, progress: Progress) -> Iterator[bytes]:
    sending = progress.add_task(f"Sending {name}", total=size)
    sent = 0
    while part := file.read(_PART_BYTES):
        sent += len(part)
        if size is not None and sent > size:
            break
        yield part
        progress.update(sending, completed=sent)
    if size not in (None, sent):
        raise Failure(f"{name} changed while it was being sent.")
    progress.add_task("Checking and storing", total=None)


def _print_report(name: str, report: dict[str, Any], is_dry: bool) -> None:
    for error in report["errors"]:
        print(located(name, error["line"], error["message"]), file=sys.stderr)
    counts = [f"{'would import' if is_dry else 'imported'} {report['imported']}"]
    counts += [f"{what} {report[what]}" for what in ("skipped", "superseded") if report.get(what)]
    counts += [f"{what} {report[what]}" for what in _DIFFERENCES if what in report]
    dropped = (
        f"; dropped {', '.join(map(_shown, report['dropped']))}" if "dropped" in report else ""
    )
    print(f"{name}: {', '.join(counts)}{dropped}.")
    kind = [report[what] for what in ("format", "layout", "encoding") if what in report]
    if kind:
        print(f"  read as {', '.join(kind)}")
    for source, field in report.get("fields", {}).items():
        note = " (both numbers and text)" if source in report.get("mixed", ()) else ""
        print(f"  {_shown(source)} -> {_shown(field)}{note}")
    for record in report.get("sample", ()):
        print(orjson.dumps(record).decode())


def _shown(name: str) -> str:
    """A name comes from the file, and must not reach a terminal with its control characters."""
    return name if name.isprintable() else ascii(name)
