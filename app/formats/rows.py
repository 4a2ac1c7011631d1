"""This module defines what the readers of all the file formats take and yield."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from native.kernels import Network
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.fields import Schema
from schemas.values import Document


@dataclass(slots=True)
class Shared:
    """The fields that some networks have in common.

    Millions of networks share far fewer of these, so each is mapped and encoded only once.
    """

    fields: Document
    is_mapped: bool = False
    encoded: Any = None


Networks = tuple[list[Network], Shared]
#: This is the content of one line. A list holds consecutive lines that each make one record.
Content = Document | Networks | list[Document] | list[Networks]
#: A row is its content, or a `Problem` that says why it is bad. None stands for a line without
#: data, and is yielded so that the caller can pause even in a long stretch of such lines.
Row = Content | Problem | None
#: A reader yields each row with its line number. An error in one row is yielded, so that reading
#: can go on. An error that spoils the whole file is raised.
Rows = Generator[tuple[int, Row], None, None]
#: These are a table's rows, as their cells. A cell is text, unless it comes from a workbook.
CellRows = Iterator[tuple[int, list[Any] | Problem]]


@dataclass(kw_only=True)
class Source:
    """A file that has been recognised. Its fields have the file's own names."""

    format: str
    encoding: str | None = None
    layout: str | None = None
    #: Whether it is known to be a file of networks, whatever collection it goes into.
    has_networks: bool = False
    #: These names are not the file's data, so it is no loss if they fill nothing.
    extras: frozenset[str] = frozenset()


@dataclass(kw_only=True)
class Columns(Source):
    """A table, whose rows all have the same names."""

    names: list[str]
    rows: Callable[[], CellRows]
    #: The line of the header, or 0 if the names come from elsewhere.
    header_line: int = 0
    delimiter: str = ","
    #: Some of the first cells, which show the decimal mark.
    sample: list[str] = field(default_factory=list)


@dataclass(kw_only=True)
class Records(Source):
    """Nested records, whose names are dotted paths."""

    rows: Callable[[], Rows]


class Destination(NamedTuple):
    """Tells a reader the import's options and the schema of the collection that it reads for."""

    options: ImportOptions
    schema: Schema | None

    @property
    def network_key(self) -> str | None:
        """The name of the schema's key field if that field is a `cidr`, or else None."""
        field = self.network_field
        return field if self.schema and field == self.schema.key else None

    @property
    def network_field(self) -> str | None:
        """The field that takes a file's networks: the key, or else a schema's only `cidr` field."""
        if self.schema is None:
            return "network"
        names = [name for name, field in self.schema.fields.items() if field.type == "cidr"]
        return (
            self.schema.key if self.schema.key in names else names[0] if len(names) == 1 else None
        )


def unreadable(detail: str, line: int | None = None) -> Problem:
    problem = Problem(Code.UNREADABLE_FILE, detail)
    return problem.at(line=line) if line else problem


def bad_row(detail: str) -> Problem:
    return Problem(Code.INVALID_ROW, detail)
