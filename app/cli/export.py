"""This module is the command `lodestore export`."""

import sys
from functools import partial
from typing import Annotated

import typer
from rich.console import Console
from rich.progress import DownloadColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from app.cli.client import DEFAULT_URL, Url, collection_path, connect, require_success
from app.cli.common import flag, option, standard_output
from schemas.api.requests import LayeredExport
from schemas.errors import Failure

_option = partial(option, LayeredExport)


def export(
    collection: Annotated[str | None, typer.Argument()] = None,
    collections: Annotated[str | None, _option("collections")] = None,
    filter: Annotated[str, typer.Option(help="A MongoDB filter.", metavar="JSON")] = "{}",
    format: Annotated[str, _option("format")] = "ndjson",
    fields: Annotated[str | None, _option("fields")] = None,
    collapse: Annotated[bool, flag(LayeredExport, "collapse")] = False,
    field: Annotated[str | None, _option("field")] = None,
    timeout_ms: Annotated[int | None, typer.Option(help="A time limit.", metavar="VALUE")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Write a collection, or the merged view of --collections, to standard output."""
    given = {name: value for name, value in locals().items() if value is not None}
    options = {name: given[name] for name in given.keys() - {"collection", "url"}}
    if (collection is None) == (collections is None):
        raise Failure("Name either one collection, or several with --collections.")
    path = "/v1/export" if collection is None else f"{collection_path(collection)}/export"
    subject = collections or collection or ""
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
    with standard_output("the export") as output, connect(url) as client, progress:
        task = progress.add_task(f"Exporting {subject}", total=None)
        with client.stream("GET", path, params=options) as response:
            require_success(response, subject)
            for part in response.iter_bytes():
                progress.advance(task, output.write(part))
