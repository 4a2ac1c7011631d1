"""`lodestore import`."""

import os
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import httpx
import typer
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.cli.client import DEFAULT_URL, Url, answer, collection_path, connect, located
from schemas.errors import Code, Failure, Problem
from schemas.requests import ImportOptions
from schemas.validation import validate

_PART_BYTES = 1 << 20


def _option(name: str) -> Any:
    return typer.Option(help=ImportOptions.model_fields[name].description, metavar="VALUE")


def import_files(
    collection: str,
    files: list[Path],
    format: Annotated[str | None, _option("format")] = None,
    mode: Annotated[str, _option("mode")] = "upsert",
    on_error: Annotated[str, _option("on_error")] = "abort",
    url: Url = DEFAULT_URL,
) -> None:
    """Load files into a collection, through a running server."""
    flags = {"format": format, "mode": mode, "on_error": on_error}
    try:
        options = validate(ImportOptions, flags, Code.BAD_PARAMETER)
    except Problem as problem:
        raise Failure(problem.detail) from None
    if options.mode == "replace" and len(files) > 1:
        raise Failure("--mode replace takes one file, since each would replace the one before.")
    try:
        for path in files:
            path.stat()  # A misspelt name should stop the command before it has stored anything.
        with connect(url) as client:
            for path in files:
                _print_report(str(path), _send(client, collection, path, options))
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.") from None


def _send(client: httpx.Client, collection: str, path: Path, options: ImportOptions) -> Any:
    with path.open("rb") as file, _progress() as progress:
        status = os.fstat(file.fileno())
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        response = client.post(
            f"{collection_path(collection)}/import",
            params=options.model_dump(exclude_none=True),
            headers={} if size is None else {"Content-Length": str(size)},
            content=_parts(file, path.name, size, progress),
        )
    return answer(response, str(path))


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


def _print_report(name: str, report: dict[str, Any]) -> None:
    for error in report["errors"]:
        print(located(name, error["line"], error["message"]), file=sys.stderr)
    counts = [f"imported {report['imported']}"]
    counts += [f"{what} {report[what]}" for what in ("skipped", "superseded") if report.get(what)]
    dropped = f"; dropped {', '.join(report['dropped'])}" if "dropped" in report else ""
    print(f"{name}: {', '.join(counts)}{dropped}.")
