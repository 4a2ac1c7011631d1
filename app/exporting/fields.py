"""This module decides which fields an export has, and the columns of a CSV file."""

from collections.abc import Iterable, Sequence

from app.formats.cells import cell_types
from app.formats.writers import Csv, cells_of
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.fields import Schema
from schemas.values import Document
from storage.codec.rows import RowCodec
from storage.engine.catalog import Collection
from storage.query.paths import split_strictly

#: A spreadsheet can hold at most this many columns.
_MAX_COLUMNS = 16_384


def projection_of(collections: Sequence[Collection], fields: list[str]) -> Document:
    """Return the projection that keeps some fields. A name that no record can have is refused."""
    schemas = _schemas(collections)
    for field in fields:
        split_strictly(field, Code.BAD_PARAMETER)
    for field in fields if len(schemas) == len(collections) else ():
        top = field.partition(".")[0]
        if top != "_id" and not any(top in schema.fields for schema in schemas):
            detail = f"fields names {show(field)}, which no record can have."
            raise Problem(Code.BAD_PARAMETER, detail, path="fields")
    return dict.fromkeys(fields, 1)


class Columns:
    """Gathers the columns of a CSV file."""

    def __init__(self, collections: Sequence[Collection]) -> None:
        self.types = {
            path: kind for it in _schemas(collections) for path, kind in cell_types(it).items()
        }
        self._versions = frozenset(path for path, kind in self.types.items() if kind == "version")
        self._names: dict[str, None] = {}

    def add(self, names: Iterable[str]) -> None:
        self._names |= dict.fromkeys(names)
        if len(self._names) > _MAX_COLUMNS:
            detail = f"The documents have over {_MAX_COLUMNS} fields, too many for CSV; use ndjson."
            raise Problem(Code.LIMIT_EXCEEDED, detail)

    def add_page(self, page: list[Document]) -> None:
        self.add(name for document in page for name, _ in cells_of(document, self._versions))

    def writer(self, fields: list[str]) -> Csv:
        """Return the writer of the columns. If there are `fields`, it has only theirs, in their order."""
        chosen: list[str] = []
        for field in dict.fromkeys(fields):
            chosen += [it for it in self._names if f"{it}.".startswith(f"{field}.")] or [field]
        return Csv(chosen or list(self._names), self._versions)


def _schemas(collections: Sequence[Collection]) -> list[Schema]:
    return [it.codec.layout.schema for it in collections if isinstance(it.codec, RowCodec)]
