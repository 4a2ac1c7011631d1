"""This module defines the types that the readers of all the file formats take and yield."""

from collections.abc import Generator
from typing import NamedTuple

from native.kernels import Network
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.fields import Schema
from schemas.values import Document

#: Millions of networks share far fewer locations. An import caches this many locations at a time.
CACHED_LOCATIONS = 50_000


class Location(NamedTuple):
    """A network's location, in the fields of the `geo` schema.

    The values have not been validated yet. None means that a value is unknown.
    """

    country_code: object = None
    region: object = None
    nearest_city: object = None
    postal_code: object = None
    lat: object = None
    lon: object = None
    radius: object = None

    def fields(self) -> Document:
        fields = {name: value for name, value in self._asdict().items() if value is not None}
        if position := {name: fields.pop(name) for name in ("lat", "lon") if name in fields}:
            fields["position"] = position
        return fields


#: This is a list of networks, with the location or the other fields that they all share.
Networks = tuple[list[Network], Location | Document]
#: This is the content of one line. A list holds consecutive lines that each make one record.
Content = Document | Networks | list[Document] | list[Networks]
#: A row is its content, or a `Problem` that says why it is bad. None stands for a line without
#: data, and is yielded so that the caller can pause even in a long stretch of such lines.
Row = Content | Problem | None
#: A reader yields each row with its line number. An error in one row is yielded, so that reading
#: can go on. An error that spoils the whole file is raised.
Rows = Generator[tuple[int, Row], None, None]


class Destination(NamedTuple):
    """Tells a reader the import's options and the schema of the collection that it reads for."""

    options: ImportOptions
    schema: Schema | None
    #: The reader adds to this set the name of each column that it drops.
    dropped: set[str]

    @property
    def network_key(self) -> str | None:
        """The name of the schema's key field if that field is a `cidr`, or else None."""
        key = self.schema.key if self.schema else None
        return key if self.schema and key and self.schema.fields[key].type == "cidr" else None


def unreadable(detail: str, line: int | None = None) -> Problem:
    problem = Problem(Code.UNREADABLE_FILE, detail)
    return problem.at(line=line) if line else problem
