"""What a reader yields."""

from collections.abc import Generator
from typing import NamedTuple

from native.kernels import Network
from schemas.api.requests import ImportOptions
from schemas.errors import Code, Problem
from schemas.fields import Schema
from schemas.values import Document

#: Millions of networks share far fewer locations. An import remembers this many at a time.
CACHED_LOCATIONS = 50_000


class Location(NamedTuple):
    """Where a network is, in `geo`'s terms. The schema has yet to judge it; None is unknown."""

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


#: Some networks, and what they share.
Networks = tuple[list[Network], Location | Document]
#: One line's content or, in a list, that of consecutive lines which each make one record.
Content = Document | Networks | list[Document] | list[Networks]
#: A `Problem` says why a row is bad. None is a line that holds no row: yielding it gives the caller
#: its turn, however many such lines there are.
Row = Content | Problem | None
#: Each row with its line. A fault in one row is yielded, so that reading can go on; a fault in the
#: whole file is raised.
Rows = Generator[tuple[int, Row], None, None]


class Destination(NamedTuple):
    """What a reader is told."""

    options: ImportOptions
    schema: Schema | None
    #: It adds the columns that it has no use for.
    dropped: set[str]

    @property
    def network_key(self) -> str | None:
        """The key field, if it is a `cidr`."""
        key = self.schema.key if self.schema else None
        return key if self.schema and key and self.schema.fields[key].type == "cidr" else None


def unreadable(detail: str, line: int | None = None) -> Problem:
    problem = Problem(Code.UNREADABLE_FILE, detail)
    return problem.at(line=line) if line else problem
