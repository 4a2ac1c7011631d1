"""This folder reads the kinds of file that can be imported, and writes those that can be exported.

`read` recognises a file's format and yields its rows. `writers` holds the export formats. Nothing
here reads or writes the database. This folder may import the top-level modules of `app`, and none
of its other folders.
"""

from collections.abc import Iterator
from typing import BinaryIO

from app.formats import geofeed, mmdb, ndjson, vendors
from app.formats.columns import Columns, cell_types
from app.formats.rows import Destination, Rows, unreadable
from app.formats.table import Table
from app.formats.text import Text, checked
from schemas.values import Document
from storage import budget


def read(files: dict[str, BinaryIO], destination: Destination) -> Iterator[tuple[str, Rows]]:
    """Yield the name and the rows of each file.

    GeoLite2's locations files are not yielded: they only fill in the rows of its blocks files.
    """
    options = destination.options
    sources: dict[str, Rows | Table] = {
        name: _open(file, destination) for name, file in files.items()
    }
    places = None
    lists = {
        n: t
        for n, t in sources.items()
        if destination.network_key and isinstance(t, Table) and vendors.is_locations(t)
    }
    if lists:
        if len(lists) == len(sources):
            raise unreadable(
                "These are GeoLite2's locations; import them together with its blocks."
            )
        places = _places(
            lists[min(lists, key=lambda name: not name.endswith("-en.csv"))], destination
        )
    for name, source in sources.items():
        if name in lists:
            continue
        if not isinstance(source, Table):
            yield name, source
        elif options.format == "geofeed" or (
            options.format is None and geofeed.recognises(source, destination)
        ):
            yield name, geofeed.read(source, destination.dropped)
        else:
            yield name, Columns(source, destination, places).rows()


def _open(file: BinaryIO, destination: Destination) -> Rows | Table:
    options = destination.options
    if options.format == "mmdb" or (options.format is None and mmdb.recognises(file)):
        return mmdb.read(file, destination.dropped)
    text = Text(file, options.encoding)
    layout = ndjson.layout(text)
    if options.format == "ndjson" or (options.format in (None, "json") and layout == "ndjson"):
        return ndjson.read_lines(text)
    if options.format == "json" or (options.format is None and layout):
        return ndjson.read_values(text)
    if options.format is None and text.head[0].lstrip().lower().startswith(
        ("<!doctype", "<html", "<?xml")
    ):
        raise unreadable("The file is HTML or XML, perhaps from a download that failed.")
    return Table(text, options.delimiter or ("\t" if options.format == "tsv" else None))


def _places(table: Table, destination: Destination) -> dict[str, Document]:
    """Read GeoLite2's locations into memory, by id. There are only about 100,000 of them."""
    line, header = table.sample[0]
    names = list(map(vendors.plain, header))
    fields = cell_types(destination.schema) if destination.schema else {}
    wanted = {
        path: next((names.index(alias) for alias in aliases if alias in names), None)
        for path, aliases in vendors.ALIASES.items()
        if path in ("country_code", "region", "nearest_city") and path in fields
    }
    id = names.index("geonameid")
    destination.dropped.update(
        n for at, n in enumerate(header) if at != id and at not in wanted.values()
    )
    places = {}
    for _, cells in table.rows(line):
        budget.check()
        cells += [""] * (len(header) - len(cells))
        places[cells[id]] = {
            path: checked(cells[at]) for path, at in wanted.items() if at is not None and cells[at]
        }
    return places
