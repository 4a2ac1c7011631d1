"""What a reader yields."""

from collections.abc import Callable, Generator
from typing import BinaryIO, NamedTuple

from schemas.errors import Problem
from schemas.networks import Network
from schemas.values import Document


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


#: A document, a located network, or why the row is bad. None is a line that holds no row: yielding
#: it gives the caller its turn, however many there are.
Row = Document | tuple[Network, Location] | Problem | None
Rows = Generator[tuple[int, Row], None, None]

#: Yields each row with its line, and adds the columns that it has no use for to the set. A fault in
#: one row is yielded, so that reading can go on; a fault in the whole file is raised.
Reader = Callable[[BinaryIO, set[str]], Rows]
