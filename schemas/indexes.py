"""Index definitions."""

from typing import Annotated, Any, Literal, Self

from msgspec import Struct
from pydantic import BeforeValidator, Field, model_validator

from schemas import extjson
from schemas.fields import Strict
from schemas.values import Document

PRIMARY = "_id_"
MAX_INDEXES = 64
MAX_INDEX_FIELDS = 32

Direction = Literal[1, -1, "2dsphere", "cidr"]


class IndexDefinition(Struct, frozen=True, omit_defaults=True):
    """An index as the catalog records it: its keys, its options and the state of its build."""

    name: str
    keys: tuple[tuple[str, Direction], ...]
    unique: bool = False
    sparse: bool = False
    #: The filter of a partial index, as Extended JSON. It is empty for any other index.
    partial_filter: bytes = b""
    clustering: bool = False
    expire_after_seconds: int | None = None
    #: The index's number, which follows the collection's id in the LMDB key of each entry.
    number: int = 0
    #: Writes maintain a building index, but only a live one is read or listed.
    state: Literal["live", "building", "dropped"] = "live"
    #: While the index is building, the revision before its declaration. This tells the build from an
    #: earlier one with the same keys and number.
    build: int = 0

    def as_document(self) -> Document:
        flags = {"unique": self.unique, "sparse": self.sparse, "clustering": self.clustering}
        document: Document = {"name": self.name, "keys": dict(self.keys)}
        document |= {flag: True for flag, value in flags.items() if value}
        if self.partial_filter:
            document["partial_filter"] = extjson.loads(self.partial_filter)
        if self.expire_after_seconds is not None:
            document["expire_after_seconds"] = self.expire_after_seconds
        return document


PRIMARY_DEFINITION = IndexDefinition(PRIMARY, (("_id", 1),))


def _direction(value: Any) -> Any:
    if type(value) is bool:
        raise ValueError('Expected 1, -1, "2dsphere" or "cidr"')
    return int(value) if value in (1, -1) else value


class CreateIndex(Strict):
    keys: dict[str, Annotated[Direction, BeforeValidator(_direction)]] = Field(
        min_length=1, max_length=MAX_INDEX_FIELDS
    )
    name: str | None = Field(None, min_length=1, max_length=255)
    unique: bool = False
    sparse: bool = Field(False, description="Leave out documents that have none of the fields.")
    partial_filter: Document | None = Field(None, description="Hold only the documents it matches.")
    clustering: bool = Field(False, description="Hold a copy of each record in the index's order.")
    expire_after_seconds: int | None = Field(
        None,
        ge=0,
        lt=1 << 31,
        description="Delete a document this long after the date in its field.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        spatial = list(self.keys.values()).count("2dsphere")
        if spatial > 1 or (spatial and self.unique):
            raise ValueError("An index may have one 2dsphere key, and then cannot be unique")
        computed = spatial + list(self.keys.values()).count("cidr")
        if computed > 1:
            raise ValueError("An index may have only one key that is cidr or 2dsphere")
        if self.sparse and self.partial_filter is not None:
            raise ValueError("An index is sparse or has a partial_filter, not both")
        if self.expire_after_seconds is not None and (len(self.keys) > 1 or computed):
            raise ValueError("expire_after_seconds needs a single key, 1 or -1, on a date field")
        return self

    def definition(self) -> IndexDefinition:
        default = "_".join(f"{path}_{direction}" for path, direction in self.keys.items())
        return IndexDefinition(
            self.name or (PRIMARY if self.keys == {"_id": 1} else default),
            tuple(self.keys.items()),
            self.unique,
            self.sparse,
            extjson.dumps_exact(self.partial_filter) if self.partial_filter else b"",
            self.clustering,
            self.expire_after_seconds,
        )
