"""This module turns a table's rows into documents."""

from collections.abc import Callable
from typing import Any, NamedTuple

from app.formats import vendors
from app.formats.cells import Cells, unguarded
from app.formats.rows import Destination, Row, Rows, unreadable
from app.formats.table import Table
from app.formats.text import checked
from app.formats.vendors import END, GEONAME, KEY, START, plain
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.fields import Schema
from schemas.networks import read_network
from schemas.values import MAX_DEPTH, Document

_REPEATED_ID = "$id"


class _Column(NamedTuple):
    name: str
    #: These are the parts of the field's dotted path. The list is empty if the column is dropped.
    parts: list[str]
    read: Callable[[str], Any]


def cell_types(schema: Schema) -> dict[str, str]:
    """Return the type of each column that a schema's records have, keyed by its dotted path."""
    types: dict[str, str] = {}
    for path, field in schema.paths().items():
        if field.type == "point":
            types |= {f"{path}.lat": "float64", f"{path}.lon": "float64"}
        elif field.type != "object":
            types[path] = field.type
    return types


class Columns:
    """Decides which field each column of a table fills, and how the column's cells are read."""

    def __init__(
        self, table: Table, destination: Destination, places: dict[str, Document] | None = None
    ) -> None:
        """`places` holds GeoLite2's locations, keyed by their geoname id."""
        self._table, self._dropped, self._places = table, destination.dropped, places
        schema, options = destination.schema, destination.options
        self._types = cell_types(schema) if schema else None
        self._key = destination.network_key
        self._renames = {plain(old) or old: new for old, new in options.renames().items()}
        self._meanings = self._known_names()
        implied = vendors.implied_header(table) if self._key and not options.header_line else None
        self._implied = implied is not None
        self._line, self._header = implied or table.header(options.header_line, self._is_known)
        self._header = [unguarded(checked(name)) for name in self._header]
        self._lower_header = [name.lower() for name in self._header]
        paths = self._paths(schema)
        sample = (cell for number, cells in table.sample if number > self._line for cell in cells)
        cells = Cells(sample, table.delimiter, options.decimal)
        self._columns = [
            _Column(name, path.split(".") if path else [], cells.converter(self._type(path)))
            for name, path in zip(self._header, paths, strict=True)
        ]
        #: Only an IP database vendor's file uses placeholders such as "-" for unknown values.
        self._vendor = bool(self._key) and self._key not in self._lower_header

    def rows(self) -> Rows:
        for number, cells in self._table.rows(self._line):
            row: Row
            try:
                row = self._row(cells)
            except Problem as problem:
                row = problem
            yield number, row

    def _row(self, cells: list[str]) -> Row:
        if not cells or (self._key and cells[0].startswith("#")) or self._repeats_header(cells):
            return None
        if len(cells) > len(self._columns):
            if not self._implied:
                detail = f"The row has more cells than the header: {show(cells[-1])} has no column."
                raise Problem(Code.INVALID_ROW, detail)
            self._dropped.update(f"column {n + 1}" for n in range(len(self._columns), len(cells)))
        document: Document = {}
        for cell, (name, parts, read) in zip(cells, self._columns):  # noqa: B905
            if not cell or (cell == "-" and self._vendor):
                continue
            if not parts:
                self._dropped.add(name)
                continue
            parent = document
            for part in parts[:-1]:
                parent = parent.setdefault(part, {})
                if type(parent) is not dict:
                    break
            if type(parent) is not dict or parts[-1] in parent:
                raise Problem(
                    Code.INVALID_ROW, f"The cell of {show(name)} collides with another in its row."
                )
            parent[parts[-1]] = read(cell if cell.isascii() else checked(cell))
        if self._types is not None:
            document.pop(_REPEATED_ID, None)
        return self._located(document) if self._key else document

    def _located(self, document: Document) -> Row:
        if (geoname := document.pop(GEONAME, None)) and self._places is not None:
            if geoname not in self._places:
                raise Problem(
                    Code.INVALID_ROW, f"The locations have no geoname_id {show(geoname)}."
                )
            document = self._places[geoname] | document
        if self._vendor:
            vendors.forget_unknowns(document)
        if START in document or END in document:
            return vendors.networks_between(
                document.pop(START, ""), document.pop(END, "")
            ), document
        return [read_network(document.pop(KEY, ""))], document

    def _repeats_header(self, cells: list[str]) -> bool:
        """Return whether a row repeats the header, as happens where files were concatenated."""
        return (
            len(cells) > 1
            and cells[0].lower() == self._lower_header[0]
            and [c.lower() for c in cells] == self._lower_header
        )

    def _known_names(self) -> dict[str, str]:
        """Map each known column name, in its `plain` form, to a field's path, best names first."""
        meanings = {plain(path) or path: path for path in self._types or ()}
        if self._key:
            meanings[plain(self._key)] = KEY
            for path, aliases in vendors.ALIASES.items():
                if path in (KEY, START, END, *(self._types or ())) or (
                    path == GEONAME and self._places is not None
                ):
                    meanings |= {alias: path for alias in aliases if alias not in meanings}
        return meanings

    def _is_known(self, name: str) -> bool:
        return (plain(name) or name) in self._meanings or (plain(name) or name) in self._renames

    def _paths(self, schema: Schema | None) -> list[str]:
        names = [plain(name) or name for name in self._header]
        if missing := [name for name in self._renames if name not in names]:
            raise unreadable(
                f"--map names the column {show(missing[0])}, which the header lacks.", self._line
            )
        paths = [self._renames.get(name, "") for name in names]
        if schema is None or self._types is None:
            paths = [path or name for path, name in zip(paths, self._header, strict=True)]
        else:
            if wrong := [
                path for path in paths if path and path != "_id" and path not in self._types
            ]:
                raise unreadable(f"--map names the field {show(wrong[0])}, which the schema lacks.")
            exact = {*self._types, *["_id"] * (schema.key is None)}
            paths = [
                p or (n if n in exact else "") for p, n in zip(paths, self._header, strict=True)
            ]
            paths = [KEY if self._key and path == self._key else path for path in paths]
            for name, path in self._meanings.items():
                places = [
                    n
                    for n, other in enumerate(names)
                    if other == name and not paths[n] and self._header[n] != "_id"
                ]
                if places and path not in paths and not (path in (START, END) and KEY in paths):
                    paths[places[0]] = path
            # The `_id` column fills the key field, unless another column already does.
            if "_id" in self._header and schema.key:
                own = KEY if self._key else schema.key
                paths[self._header.index("_id")] = own if own not in paths else _REPEATED_ID
            if self._header and not any(paths):
                detail = (
                    f"No column is a field of the schema: {show(self._header)}. "
                    "Rename them with --map column=field, or name the --header-line."
                )
                raise unreadable(detail, self._line)
        self._header = [name or f"column {n}" for n, name in enumerate(self._header, 1)]
        for path in filter(None, paths):
            if paths.count(path) > 1 or path.count(".") >= MAX_DEPTH:
                raise unreadable(
                    f"The header names {show(path)} twice, or nests it too deeply.", self._line
                )
        return paths

    def _type(self, path: str) -> str | None:
        return None if self._types is None or path == "_id" else self._types.get(path, "string")
