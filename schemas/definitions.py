"""What the catalog records about a collection."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.indexes import COLLATED_IDS, PRIMARY_DEFINITION, IndexDefinition
from schemas.placement import IN_MAIN, Placement, Spread

MAX_NAME_BYTES = 255
DEFAULT_DATABASE = "default"
_NOT_IN_A_DATABASE = frozenset('/\\. "$\0')
_MAX_DATABASE_BYTES = 63


class Options(Struct, frozen=True, omit_defaults=True):
    """What a collection does besides holding documents. Filters and pipelines are Extended JSON."""

    #: The filter that every written document must match.
    validator: bytes = b""
    #: At the level "moderate", a document that already fails the validator may still be updated.
    #: These two are empty if they were never set, which stands for "strict" and "error".
    validation_level: Literal["", "strict", "moderate", "off"] = ""
    validation_action: Literal["", "error", "warn"] = ""
    #: A *capped* collection drops its oldest documents to stay within these. 0 is no limit.
    cap_bytes: int = 0
    cap_count: int = 0
    #: A *view* holds nothing, and shows what a pipeline makes of a collection in the same database.
    view_on: str = ""
    pipeline: bytes = b""
    #: The collation of the queries and indexes that name none.
    collation: bytes = b""
    #: Whether the journal also holds each document as it was before an update or a delete.
    pre_images: bool = False
    #: Without a placement, a collection belongs in the group `main`.
    placement: Placement | None = None


NO_OPTIONS = Options()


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
    options: Options = NO_OPTIONS
    spread: Spread = IN_MAIN
    #: A staged copy may stop all writes to the collection with this id, until it has taken its place.
    seals: int = 0

    @property
    def identity(self) -> int:
        """The number by which a reader knows the collection through changes of its schema."""
        return self.origin or self.id

    @property
    def live_indexes(self) -> tuple[IndexDefinition, ...]:
        return tuple(index for index in self.indexes if index.state == "live")

    @property
    def listed_indexes(self) -> list[IndexDefinition]:
        """The indexes that a client is told of, starting with the primary key."""
        if self.options.view_on:
            return []
        primary = replace(PRIMARY_DEFINITION, collation=self.options.collation)
        return [primary, *(index for index in self.live_indexes if index.name != COLLATED_IDS)]


def split_name(text: str) -> tuple[str, str]:
    """Split a collection's full name into its database and its name within that database."""
    database, dot, name = text.partition(".")
    return (database, name) if dot else (DEFAULT_DATABASE, text)


def is_database_name(name: str) -> bool:
    """Whether MongoDB's drivers can use a name for a database."""
    return 0 < len(name.encode()) <= _MAX_DATABASE_BYTES and _NOT_IN_A_DATABASE.isdisjoint(name)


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
