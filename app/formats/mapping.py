"""This module fills a collection's fields from the named fields of any file."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from app.formats.cells import Cells
from app.formats.ledger import Column, Ledger
from app.formats.networks.names import END, MARK, NETWORK, RANGE, START, plain
from app.formats.networks.ranges import is_place, networks_between, networks_of
from app.formats.records import ABSENT, each_record, value_at
from app.formats.rows import (
    Columns,
    Destination,
    Records,
    Row,
    Rows,
    Shared,
    Source,
    bad_row,
    unreadable,
)
from app.formats.targets import REPEATED, SKIPPED, Targets
from app.formats.text import checked
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document

#: The names of documents that are stored as they are come from this many of the first.
_SAMPLED_DOCUMENTS = 1000
_AS_NUMBER = re.compile(r"AS[0-9]+", re.IGNORECASE)
_CELL_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)")
_UNKNOWN_COUNTRIES = ("ZZ", "NONE", "UNKNOWN")


class Mapping:
    """Maps the files of one import."""

    def __init__(self, destination: Destination) -> None:
        self.targets = Targets(destination)
        self._destination = destination
        self.ledger = Ledger(self.targets)

    def require_renamed(self, sources: Iterable[Source]) -> None:
        """Refuse a `map` that names what no file has. Records are read until each name has been met."""
        missing = set(self.targets.renames)
        for source in sources:
            if isinstance(source, Columns):
                names = set(map(plain, source.names))
                missing = {name for name in missing if plain(name) not in names}
            elif isinstance(source, Records) and missing:
                missing -= {"network"} if source.has_networks else set()
                for record in each_record(source.rows()):
                    missing = {it for it in missing if value_at(record, it) is ABSENT}
                    if not missing:
                        break
        if missing:
            detail = f"map names {show(min(missing))}, which is no column or path of the file."
            raise Problem(Code.BAD_PARAMETER, detail, path="map")

    def rows(self, source: Source) -> Rows:
        self.ledger.extras |= source.extras
        if isinstance(source, Columns):
            return self._table_rows(source)
        assert isinstance(source, Records)
        first = next(each_record(source.rows()), {})
        key = self._destination.network_key
        is_foreign = key is not None and not (key in first or "_id" in first) and bool(first)
        if source.has_networks or is_foreign or self.targets.renames:
            return self._record_rows(source)
        if self._destination.options.records and self.targets.types:
            return self._record_rows(source)
        for record in islice(each_record(source.rows()), _SAMPLED_DOCUMENTS):
            for name in record:
                self.ledger.column(name, name, str)
        return source.rows()

    def _table_rows(self, source: Columns) -> Rows:
        key = self._destination.network_key
        finds_networks = self._finds_networks(source)
        cells = Cells(
            source.sample,
            source.delimiter,
            self._destination.options.decimal,
            source.format != "xlsx",
        )
        names = [name or f"column {n}" for n, name in enumerate(source.names, 1)]
        try:
            paths = self.targets.of(source.names, finds_networks, finds_networks)
            self._require_fields(source, paths, finds_networks)
        except Problem as problem:
            raise problem.at(line=source.header_line) if source.header_line else problem from None
        unknown = "any" if source.format == "xlsx" else None
        columns = [
            self._typed(name, path, cells, unknown) for name, path in zip(names, paths, strict=True)
        ]
        header = [name.lower() for name in source.names]
        # Only a vendor's file has placeholders, such as "-", for unknown values.
        is_vendors = finds_networks and key not in header
        for number, row in source.rows():
            if isinstance(row, Problem) or not row:
                yield number, row or None
                continue
            first = row[0].lower() if type(row[0]) is str else ""
            is_comment = finds_networks and first[:1] in ("#", ";") and _is_comment(row, paths)
            if is_comment or (
                first == header[0] and len(row) > 1 and [str(it).lower() for it in row] == header
            ):
                yield number, None
                continue
            mapped: Row
            try:
                while len(row) > len(columns):
                    if source.header_line or self._destination.options.columns:
                        raise bad_row(
                            f"The row has more cells than columns: {show(str(row[-1]))} has none."
                        )
                    columns.append(self.ledger.column(f"column {len(columns) + 1}", "", str))
                mapped = self._row(columns, row, finds_networks, is_vendors)
            except Problem as problem:
                mapped = problem
            yield number, mapped

    def _finds_networks(self, source: Source) -> bool:
        ranged = not RANGE.keys().isdisjoint(self.targets.renames.values())
        if source.has_networks and not self._destination.network_field:
            raise unreadable(
                "A file of networks needs a collection with no schema, or one with a cidr field; "
                'create one with {"schema": "geo"}.'
            )
        finds = bool(
            self._destination.network_key
            or source.has_networks
            or (ranged and self._destination.network_field)
        )
        self.ledger.is_about_networks |= finds
        return finds

    def _require_fields(self, source: Columns, paths: list[str], finds_networks: bool) -> None:
        has_place = NETWORK in paths or {START, END} <= set(paths)
        if source.names and (not any(paths) or (finds_networks and not has_place)):
            what = "holds the networks" if any(paths) else "is a field of the schema"
            raise unreadable(
                f"No column {what}: {show(source.names, 300)}. Rename them with --map column=field, "
                "name the --header-line, or give --columns if there is no header."
            )

    def _record_rows(self, source: Records) -> Rows:
        cells = Cells((), ",", self._destination.options.decimal or ".")
        is_located = source.has_networks
        finds_networks = self._finds_networks(source) and not is_located
        if is_located:
            self.ledger.column("network", NETWORK, str)

        @lru_cache(1000)
        def columns_for(names: tuple[str, ...]) -> list[Column]:
            paths = self.targets.of(names, finds_networks or is_located, finds_networks)
            if is_located:  # The file's own network fills that field.
                paths = [path * (path != self._destination.network_field) for path in paths]
            return [
                self._typed(name, path, cells, "any")
                for name, path in zip(names, paths, strict=True)
            ]

        def mapped(each: Any) -> Any:
            shared = each[1] if type(each) is tuple else None
            if shared and shared.is_mapped:
                return each
            record = shared.fields if shared else each
            if self.targets.types is None:
                row = self._renamed(record, finds_networks)
            else:
                flat = dict(self._leaves(record, ""))
                row = self._row(
                    columns_for(tuple(flat)),
                    flat.values(),
                    finds_networks,
                    finds_networks or is_located,
                )
            if shared:
                shared.fields, shared.is_mapped = row, True
            return each if shared else row

        for number, row in source.rows():
            if isinstance(row, list):
                results = list(map(partial(_attempted, mapped), row))
                if all(type(it) is dict or (is_located and type(it) is tuple) for it in results):
                    yield number, results
                else:
                    yield from enumerate(results, number)
            else:
                yield (
                    number,
                    row if row is None or isinstance(row, Problem) else _attempted(mapped, row),
                )

    def _leaves(self, value: Document | list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for name, child in value.items() if isinstance(value, dict) else enumerate(value):
            path = f"{prefix}{name}"
            if type(child) in (dict, list) and not self.targets.is_whole(path, child):
                yield from self._leaves(child, f"{path}.")
            else:
                yield path, child

    def _renamed(self, record: Document, finds_networks: bool) -> Any:
        """Move the values that `map` names. All others keep their places."""
        renames = self.targets.renames
        moved = [value_at(record, old, take=True) for old in renames]
        for name in record:
            self.ledger.column(name, name, str)
        ranged = RANGE if finds_networks else {}
        for (old, new), value in zip(renames.items(), moved, strict=True):
            if value is not ABSENT and new != SKIPPED:
                _place(record, self.ledger.column(old, ranged.get(new, new), str), value)
        return _located(record) if finds_networks else record

    def _row(
        self,
        columns: Sequence[Column],
        values: Iterable[Any],
        finds_networks: bool,
        is_vendors: bool,
    ) -> Any:
        document: Document = {}
        for value, column in zip(values, columns):  # noqa: B905
            if value is None or value == "" or (is_vendors and value == "-"):
                continue
            if column.path in ("", SKIPPED, REPEATED):
                column.kinds.add(str)
                continue
            value = column.read(
                checked(value) if type(value) is str and not value.isascii() else value
            )
            column.kinds.add(type(value))
            if column.parents or column.last in document:
                _place(document, column, value)
            else:
                document[column.last] = value
        if is_vendors and str(document.get("country_code", "ZZ")).upper() in _UNKNOWN_COUNTRIES:
            if document.pop("country_code", None) == "None":  # Then the other fields say so too.
                document = {name: value for name, value in document.items() if value != "None"}
            if document.get("position") == {"lat": 0, "lon": 0}:
                del document["position"]
        return _located(document) if finds_networks else document

    def _typed(self, name: str, path: str, cells: Cells, unknown: str | None) -> Column:
        types = self.targets.types
        kind = unknown if types is None or path == "_id" else types.get(path, "any")
        if path[:1] == MARK or (
            name == "postal_code" and types is None and self.ledger.is_about_networks
        ):
            kind = "any"
        read = cells.converter(kind)
        if path == "asn" and kind and "int" in kind:
            return self.ledger.column(name, path, partial(_as_number, read))
        return self.ledger.column(name, path, read)


def _is_comment(row: list[Any], paths: list[str]) -> bool:
    """A row that starts with `#` is data if it has its network, or a spreadsheet's error for one."""
    places = (str(cell) for cell, path in zip(row, paths, strict=False) if path in (NETWORK, START))
    return not any(is_place(it) or it.isdigit() or _CELL_ERROR.fullmatch(it) for it in places)


def _attempted(mapped: Callable[[Any], Any], each: Any) -> Any:
    try:
        return mapped(each)
    except Problem as problem:
        return problem


def _located(document: Document) -> Any:
    if START in document or END in document:
        start, end = str(document.pop(START, "")), str(document.pop(END, ""))
        return networks_between(start, end), Shared(document, True)
    return networks_of(document.pop(NETWORK, "")), Shared(document, True)


def _as_number(read: Callable[[Any], Any], value: Any) -> Any:
    return read(value[2:] if type(value) is str and _AS_NUMBER.fullmatch(value) else value)


def _place(document: Document, column: Column, value: Any) -> None:
    parent: Any = document
    for part in column.parents:
        parent = parent.setdefault(part, {}) if type(parent) is dict else None
    if type(parent) is not dict or column.last in parent:
        raise bad_row(f"The value of {show(column.name)} collides with another in its row.")
    parent[column.last] = value
