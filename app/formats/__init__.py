"""This folder reads the kinds of file that can be imported, and writes those that can be exported.

    file ──> source, with the file's own names ──> mapping ──> rows of the collection's fields

`recognise` makes a *source* of each file. `mapping` holds the one step that fills fields from names, and
`writers` holds the export formats. Nothing here reads or writes the database. This folder may import
the top-level modules of `app`, and none of its other folders.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import BinaryIO

from app.formats import headers, records
from app.formats.containers import is_zip
from app.formats.networks import clouds, geolite, lists, mmdb
from app.formats.rows import Destination, Records, Source, unreadable
from app.formats.sheets import Sheet
from app.formats.table import Grid, Table
from app.formats.text import Text
from schemas.errors import Code, Problem
from schemas.extjson import show


def recognise(
    files: dict[str, BinaryIO], destination: Destination, is_known: Callable[[str], bool]
) -> dict[str, Source]:
    """Return the source of each file. GeoLite2's locations only add columns to its blocks."""
    opened = {}
    for name, file in files.items():
        with naming(name, len(files)):
            opened[name] = _open(file, destination)
    grids = {name: each for name, each in opened.items() if isinstance(each, Grid)}
    listed = [
        name for name in grids if destination.network_key and geolite.is_locations(grids[name])
    ]
    if len(listed) == len(opened):
        raise unreadable("These are GeoLite2's locations; import them together with its blocks.")
    english = min(listed, key=lambda name: not name.endswith("-en.csv"), default=None)
    locations = None if english is None else geolite.Locations(grids[english])
    sources: dict[str, Source] = {}
    for name, each in opened.items():
        if isinstance(each, Source):
            sources[name] = each
        elif name not in listed:
            with naming(name, len(files)):
                columns = headers.named(each, destination, is_known)
            sources[name] = locations.joined(columns) if locations else columns
    return sources


@contextmanager
def naming(name: str, count: int) -> Iterator[None]:
    """Make an error about a whole file name that file, if it is one of several."""
    try:
        yield
    except Problem as problem:
        if problem.code is Code.UNREADABLE_FILE and count > 1:
            problem.detail = f"In {show(name)}: {problem.detail}"
        raise


def _open(file: BinaryIO, destination: Destination) -> Source | Grid:
    options = destination.options
    format = options.format
    if format == "mmdb" or (format is None and mmdb.recognises(file)):
        _refusing(destination, "columns", "records", "sheet")
        return mmdb.read(file, not destination.schema)
    if format == "xlsx" or is_zip(file):
        _refusing(destination, "records")
        return Sheet(file, options.sheet)
    text = Text(file, options.encoding)
    layout = records.layout(text)
    if format in ("json", "ndjson") or (format is None and layout):
        format = "ndjson" if "ndjson" in (format, layout) else "json"
        _refusing(destination, "columns", "sheet")
        return _json(text, format, destination)
    _refusing(destination, "records", "sheet")
    start = "".join(text.head[:9]).lstrip().lower()
    if format is None and start.startswith(("<!doctype", "<html", "<?xml")):
        raise unreadable("The file is HTML or XML, perhaps from a download that failed.")
    may_detect = destination.network_field and not (
        format or options.columns or options.header_line
    )
    if format == "delegated" or (may_detect and lists.is_delegations(text)):
        return lists.read_delegations(text)
    if format == "list" or (may_detect and not options.delimiter and lists.is_list(text)):
        return lists.read_list(text)
    return Table(text, options.delimiter or ("\t" if format == "tsv" else None))


def _json(text: Text, format: str, destination: Destination) -> Source:
    rows = partial(records.read_lines if format == "ndjson" else records.read_values, text)
    source = Records(format=format, encoding=text.encoding, rows=rows)
    if path := destination.options.records:
        source.rows = lambda: records.inner_records(rows(), path)
    elif key := destination.network_key:
        first = next(records.each_record(rows()), {})
        if key not in first or "sblid" in first:
            return clouds.recognised(source, first) or source
    return source


def _refusing(destination: Destination, *names: str) -> None:
    """Refuse the options that would do nothing for a kind of file."""
    for name in names:
        if getattr(destination.options, name):
            raise Problem(Code.BAD_PARAMETER, f"{name} is not for this kind of file.", path=name)
