"""This module is the command `lodestore export`."""

import os
import sys
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import DownloadColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from app.cli.client import DEFAULT_URL, Url, answer, collection_path, connect
from schemas.errors import Failure


def export(
    collection: str,
    filter: Annotated[str, typer.Option(help="A MongoDB filter.", metavar="JSON")] = "{}",
    format: Annotated[
        str, typer.Option(help="ndjson, json, csv or geofeed.", metavar="VALUE")
    ] = "ndjson",
    url: Url = DEFAULT_URL,
) -> None:
    """Write a collection to standard output, through a running server."""
    progress = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        DownloadColumn(),
        TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        disable=not sys.stderr.isatty() or sys.stdout.isatty(),
    )
    path, options = f"{collection_path(collection)}/export", {"filter": filter, "format": format}
    try:
        with (
            connect(url) as client,
            client.stream("GET", path, params=options) as response,
            progress,
        ):
            if not response.is_success:
                response.read()
                answer(response, collection)
            task = progress.add_task(f"Exporting {collection}", total=None)
            for part in response.iter_bytes():
                progress.advance(task, sys.stdout.buffer.write(part))
            sys.stdout.buffer.flush()
    except OSError as error:
        # Discard standard output, or Python would try to flush it again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        if isinstance(error, BrokenPipeError):
            raise typer.Exit(1) from None
        raise Failure(f"Cannot write the export: {error.strerror}.") from None
