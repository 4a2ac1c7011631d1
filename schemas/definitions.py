"""What the catalog records about a collection."""

from typing import Literal

from msgspec import Struct

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import IndexDefinition

MAX_NAME_BYTES = 255
DEFAULT_DATABASE = "default"


class Definition(Struct, frozen=True, omit_defaults=True):
    """A collection's entry in the catalog: its id, name, schema, state and indexes."""

    #: The id prefixes the collection's keys in every table, and is never reused.
    id: int
    name: str
    #: The schema as JSON; empty for a document collection.
    schema: bytes = b""
    #: Only a live collection can be found by name. A staged collection is being filled to replace a
    #: live one, and a dropped collection is waiting for its space to be reclaimed.
    state: Literal["live", "staged", "dropped"] = "live"
    #: Documents of at least this many bytes are compressed. None turns compression off.
    compress_from: int | None = None
    indexes: tuple[IndexDefinition, ...] = ()
    #: A change of schema copies a collection under a new id. This is the id that it had at first.
    origin: int = 0

    @property
    def identity(self) -> int:
        """The number by which a reader knows the collection through changes of its schema."""
        return self.origin or self.id

    @property
    def live_indexes(self) -> tuple[IndexDefinition, ...]:
        return tuple(index for index in self.indexes if index.state == "live")


def split_name(text: str) -> tuple[str, str]:
    """Split a collection's full name into its database and its name within that database."""
    database, dot, name = text.partition(".")
    return (database, name) if dot else (DEFAULT_DATABASE, text)


def collection_name(text: str) -> str:
    """Return the canonical form of a name, which leaves out the default database."""
    database, name = split_name(text)
    if (
        not (database and name and text.isprintable())
        or "$" in text
        or len(text.encode()) > MAX_NAME_BYTES
    ):
        raise Problem(
            Code.BAD_PARAMETER,
            f"{show(text)} is not a collection name: expected `name` or `database.name`, "
            f"at most {MAX_NAME_BYTES} bytes of printable characters other than $.",
        )
    return name if database == DEFAULT_DATABASE and "." not in name else text
