"""This module is the command `lodestore sql`."""

import csv
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import httpx
import orjson
import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from app.cli.client import DEFAULT_URL, Url, answer, connect
from app.cli.common import standard_output
from app.formats.cells import guarded
from schemas.errors import Failure

_WORDS = """SELECT DISTINCT FROM WHERE JOIN LEFT CROSS ON USING GROUP ORDER BY HAVING LIMIT OFFSET
WITH UNION INTERSECT EXCEPT UNNEST CASE WHEN THEN ELSE END CAST LIKE BETWEEN EXISTS NULL OVER PARTITION
DESC INSERT INTO VALUES UPDATE SET DELETE EXPLAIN count sum avg min max coalesce ip_within"""


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    NDJSON = "ndjson"


def sql(
    query: Annotated[
        str | None, typer.Argument(help="Without it, a prompt or standard input.")
    ] = None,
    format: Annotated[Format, typer.Option(help="How rows are printed.")] = Format.TABLE,
    database: Annotated[str, typer.Option(help="Where a table with a bare name is.")] = "default",
    parameters: Annotated[str, typer.Option(help="An array or an object.", metavar="JSON")] = "[]",
    timeout_ms: Annotated[int, typer.Option(help="A time limit.")] = 30_000,
    url: Url = DEFAULT_URL,
) -> None:
    """Run a statement of SQL, and print its rows."""
    try:
        orjson.loads(parameters)
    except orjson.JSONDecodeError as error:
        raise Failure(f"--parameters is not valid JSON: {error}.") from None
    options = {
        "database": database,
        "parameters": orjson.Fragment(parameters),
        "timeout_ms": timeout_ms,
    }

    with connect(url) as client:

        def run(text: str) -> None:
            try:
                body = orjson.dumps({"query": text, **options})
            except TypeError:
                raise Failure("The statement is not UTF-8.") from None
            _print(answer(client.post("/v1/sql", content=body), "SQL"), format)

        if query is None and sys.stdin.isatty():
            _prompt(client, database, run)
        else:
            run(
                sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape")
                if query is None
                else query
            )


def _print(result: dict[str, Any], format: Format) -> None:
    with standard_output("the rows") as output:
        if "changed" in result:
            output.write(b"Changed %d.\n" % result["changed"])
        else:
            output.writelines(_PRINTERS[format](result["columns"], result["rows"]))


def _text(value: Any) -> str:
    if type(value) is dict and len(value) == 1 and type(inner := next(iter(value.values()))) is str:
        return inner if next(iter(value)).startswith("$") else orjson.dumps(value).decode()
    return value if type(value) is str else orjson.dumps(value).decode()


def _table(columns: list[str], rows: list[list[Any]]) -> Iterator[bytes]:
    def shown(value: Any) -> Text:
        # Stored text must not be able to command the terminal.
        text = "NULL" if value is None else _text(value)
        return Text("".join(it if it.isprintable() else ascii(it)[1:-1] for it in text))

    table = Table(box=None, pad_edge=False)
    for at, name in enumerate(columns):
        is_numeric = all(type(row[at]) in (int, float, type(None)) for row in rows)
        table.add_column(shown(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(shown, row))
    console = Console(width=None if sys.stdout.isatty() else 1 << 20)
    with console.capture() as captured:
        console.print(table)
    return (f"{line.rstrip()}\n".encode() for line in captured.get().splitlines())


def _csv(columns: list[str], rows: list[list[Any]]) -> Iterator[bytes]:
    for row in (columns, *rows):
        cells = (guarded(it) if type(it) is str else "" if it is None else _text(it) for it in row)
        csv.writer(line := io.StringIO()).writerow(cells)
        yield line.getvalue().encode()


def _ndjson(columns: list[str], rows: list[list[Any]]) -> Iterator[bytes]:
    if len(set(columns)) < len(columns):
        raise Failure(
            "Two columns have the same name, so NDJSON would lose one. Rename it with AS."
        )
    return (orjson.dumps(dict(zip(columns, row, strict=True))) + b"\n" for row in rows)


_PRINTERS = {Format.TABLE: _table, Format.CSV: _csv, Format.NDJSON: _ndjson}


def _prompt(client: httpx.Client, database: str, run: Callable[[str], None]) -> None:
    # Only the prompt needs this library, which is slow to import.
    from prompt_toolkit import PromptSession, completion, history

    file = Path(typer.get_app_dir("lodestore"), "sql_history")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(file, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise Failure(f"Cannot keep a history in {file}: {error.strerror}.") from None
    words = completion.WordCompleter([*_WORDS.split(), *_names(client, database)], ignore_case=True)
    session = PromptSession[str](history=history.FileHistory(file), completer=words)
    print("End a statement with ; and leave with Ctrl-D.")
    lines: list[str] = []
    with suppress(EOFError):
        while True:
            try:
                lines.append(session.prompt("...> " if any(lines) else "sql> "))
                if lines[-1].rstrip().endswith(";"):
                    text, lines = "\n".join(lines), []
                    run(text)
            except KeyboardInterrupt:
                lines = []
            except Failure as failure:
                print(failure, file=sys.stderr)


def _names(client: httpx.Client, database: str) -> list[str]:
    """Return the collections' names, and the fields of their schemas and indexes."""
    names = set()
    for it in answer(client.get("/v1/collections"), "SQL")["collections"]:
        names.add(it["name"].removeprefix(f"{database}."))
        names.update(
            (it["schema"] or {}).get("fields", ()), *(index["keys"] for index in it["indexes"])
        )
    return sorted(filter(str.isprintable, names))
