"""This module is the command `lodestore enrich`."""

import gc
import sys
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from io import BufferedReader
from itertools import chain
from pathlib import Path
from typing import Annotated, BinaryIO, cast

import httpx
import msgspec
import orjson
import typer

from app.cli.client import DEFAULT_URL, Url, answer, collection_path, connect, require_success
from app.cli.common import option, standard_output
from app.formats.cells import cell_types
from app.formats.traffic import Batch, Kind, Lines, Traffic, head_of, recognise
from schemas.api.requests import MAX_LIMIT, ImportOptions, LayeredBatch
from schemas.errors import Code, Failure
from schemas.fields import Schema
from schemas.validation import validate

#: This many requests are sent at once, while the next batch is read.
_IN_FLIGHT = 8
#: This many lines are written at a time, so that the same little memory serves them all.
_WRITE_LINES = 250

#: This has the merged fields of each address that could be read, as JSON, or "" if there are none.
_Found = dict[str, str]


class _Result(msgspec.Struct, gc=False):
    document: msgspec.Raw = msgspec.Raw(b"")


class _Results(msgspec.Struct):
    results: list[_Result]


def enrich(
    file: Path,
    collections: Annotated[str, option(LayeredBatch, "collections")],
    field: Annotated[
        str | None,
        typer.Option(help="The field, the column or the word's number that has the address."),
    ] = None,
    fields: Annotated[str | None, typer.Option(help="The only fields to add.")] = None,
    format: Annotated[Kind | None, typer.Option(help="Detected when absent.")] = None,
    encoding: Annotated[str | None, option(ImportOptions, "encoding")] = None,
    url: Url = DEFAULT_URL,
) -> None:
    """Write NDJSON, CSV or a log with the merged fields of each address. - is standard input."""
    validate(ImportOptions, {"encoding": encoding}, Code.BAD_PARAMETER)
    gc.set_threshold(100_000)  # Each batch makes many objects, and few cycles.
    with _opened(file) as source, connect(url) as client, standard_output("the lines") as output:
        server = _Server(client, collections.split(","), fields.split(",") if fields else [])
        server.look_up([])  # A wrong name is refused before any line is written.
        lines = Lines(source, encoding)
        batches = iter(lines)
        if head := head_of(batches):
            traffic = recognise(head, lines.end, format, field, server.columns)
            run = _Run(server, traffic, lines, output)
            run.pass_through(chain([head], batches, [[]]))
            print(
                f"{file}: enriched {run.enriched} of {run.records} lines; "
                f"{run.unreadable} were headers, or had no address that could be read.",
                file=sys.stderr,
            )
        if lines.failure:
            raise Failure(f"{file}: {lines.failure}")


def _opened(path: Path) -> BufferedReader:
    try:
        return cast(BufferedReader, sys.stdin.buffer) if str(path) == "-" else path.open("rb")
    except OSError as error:
        raise Failure(f"Cannot read {path}: {error.strerror}.") from None


class _Server:
    def __init__(self, client: httpx.Client, collections: list[str], fields: list[str]) -> None:
        self._client = client
        self._collections = collections
        self._fields = fields

    def look_up(self, ips: list[str]) -> _Found:
        options = {"collections": self._collections, "projection": dict.fromkeys(self._fields, 1)}
        body = orjson.dumps({"ips": ips, "merge": True, **options})
        response = self._client.post("/v1/lookup", content=body)
        if response.status_code == Code.LIMIT_EXCEEDED.status and (half := len(ips) // 2):
            return self.look_up(ips[:half]) | self.look_up(ips[half:])
        require_success(response, ",".join(self._collections))
        results = msgspec.json.decode(response.content, type=_Results).results
        # No object with a field is as short as `null` or `{}`.
        return {
            ip: str(it.document, "utf-8") if len(it.document) > len("null") else ""
            for ip, it in zip(ips, results, strict=True)
            if it.document
        }

    def columns(self) -> list[str]:
        """Return the paths of all the fields that a lookup may give."""
        every = list(dict.fromkeys(chain.from_iterable(map(self._paths, self._collections))))
        chosen = (
            [it for it in every if f"{it}.".startswith(f"{field}.")] or [field]
            for field in self._fields
        )
        return list(chain.from_iterable(chosen)) or every

    def _paths(self, name: str) -> list[str]:
        path = collection_path(name)
        described = answer(self._client.get(path), name)
        firsts = [next(iter(index["keys"].items())) for index in described["indexes"]]
        if described["schema"]:
            types = cell_types(schema := Schema.model_validate(described["schema"]))
            keys = [schema.key, *(field for field, _ in firsts)]
            network = next(key for key in keys if types.get(key or "", "").startswith("cidr"))
            return [it for it in types if it != network]
        if self._fields:
            return []
        stages = [
            {"$project": {"pairs": {"$objectToArray": "$$ROOT"}}},
            {"$unwind": "$pairs"},
            {"$group": {"_id": "$pairs.k"}},
            {"$sort": {"_id": 1}},
        ]
        body = {"pipeline": stages, "timeout_ms": 3_600_000}
        names = answer(self._client.post(f"{path}/aggregate", json=body), name)["documents"]
        left_out = {"_id", *(field for field, kind in firsts if kind == "cidr")}
        return [it["_id"] for it in names if it["_id"] not in left_out]


class _Run:
    """Passes one file's records through the server, and counts them."""

    def __init__(self, server: _Server, traffic: Traffic, lines: Lines, output: BinaryIO) -> None:
        self._server = server
        self._traffic = traffic
        self._lines = lines
        self._output = output
        self.records = self.enriched = self.unreadable = 0

    def pass_through(self, batches: Iterator[list[str]]) -> None:
        pending: deque[tuple[Batch, list[Future[_Found]]]] = deque()
        with ThreadPoolExecutor(_IN_FLIGHT) as pool:
            for batch in map(self._traffic.read, batches):
                ips = sorted(set(batch.addresses) - {""})
                parts = (ips[at : at + MAX_LIMIT] for at in range(0, len(ips), MAX_LIMIT))
                pending.append((batch, [pool.submit(self._server.look_up, it) for it in parts]))
                while len(pending) > (0 if self._lines.is_waiting else 1):
                    self._write(*pending.popleft())
            while pending:
                self._write(*pending.popleft())

    def _write(self, batch: Batch, lookups: list[Future[_Found]]) -> None:
        found: _Found = {}
        for lookup in lookups:
            found |= lookup.result()
        fields = list(map(found.get, batch.addresses))
        for at in range(0, len(fields), _WRITE_LINES):
            part = slice(at, at + _WRITE_LINES)
            texts = self._traffic.write(batch.part(part), fields[part])
            self._output.write(self._lines.end.join([*texts, ""]).encode(errors="surrogateescape"))
        self._output.flush()
        self.records += len(fields)
        self.enriched += sum(map(bool, fields))
        self.unreadable += fields.count(None)
