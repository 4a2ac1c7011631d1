"""This folder is the `lodestore` command. Each module holds one subcommand or a group of them.

The exceptions are `common`, which they share, and `client`, the HTTP client for those that talk to a
running server. This is the top layer: it may import any other part of `app`, and nothing imports it.
"""

import os
import sys

import typer

from app.cli.cluster import cluster
from app.cli.enrich import enrich
from app.cli.export import export
from app.cli.files import import_files
from app.cli.folders import backup, check, compact, restore
from app.cli.health import health
from app.cli.serve import serve
from app.cli.sql import sql
from schemas.errors import Failure, Problem

cli = typer.Typer(
    help="A fast HTTP/JSON document service on LMDB.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
cli.command()(serve)
cli.command("import")(import_files)
for command in (sql, export, enrich, backup, restore, check, compact, health):
    cli.command()(command)
cli.add_typer(cluster, name="cluster")


def main() -> None:
    # numpy would start a pool of threads for linear algebra, which nothing here uses.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        cli()
    except (Failure, Problem) as failure:
        sys.exit(str(failure))
