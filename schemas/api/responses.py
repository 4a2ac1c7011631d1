"""The models of response bodies, which serve only as documentation.

For speed, handlers write their JSON directly and do not build these models.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field, RootModel

from schemas.api.requests import Cap, Compression, Placed, View
from schemas.errors import Code
from schemas.fields import Schema
from schemas.values import Document


class StoredDocument(RootModel[Document]):
    """A stored document, in relaxed Extended JSON."""


class Inserted(BaseModel):
    inserted: int
    ids: list[Any] = Field(description="Each document's `_id`, in the order sent.")


class Page(BaseModel):
    documents: list[StoredDocument]
    next: str | None = Field(description="The cursor of the next page; null on the last.")


class Counted(BaseModel):
    count: int


class Documents(BaseModel):
    documents: list[Document]


class Values(BaseModel):
    values: list[Any] = Field(description="In MongoDB's order of values.")


class Updated(BaseModel):
    matched: int
    modified: int = Field(description="The matches that the update changed.")
    upserted_id: Any = Field(description="The inserted document's `_id`, or null.")


class Deleted(BaseModel):
    deleted: int


class Results(BaseModel):
    results: list[Any] = Field(description="For each operation, what its own route would answer.")


class LookedUp(BaseModel):
    documents: list[StoredDocument | None] = Field(description="One for each address, in order.")


class Layered(BaseModel):
    ip: str
    matches: dict[str, StoredDocument | None] = Field(
        {}, description="Without `merge`, each collection's record for the address."
    )
    document: Document | None = Field(None, description="With `merge`, the merged fields.")
    error: str | None = Field(None, description="In a batch, why the address cannot be read.")


class LayeredResults(BaseModel):
    results: list[Layered] = Field(description="One for each address, in order.")


class BadRow(BaseModel):
    line: int = Field(description="Counted from 1, header included.")
    message: str


class Imported(BaseModel):
    imported: int = Field(description="Records stored.")
    skipped: int = Field(description="Bad rows passed over.")
    errors: list[BadRow] = Field(description="The first 100 of them.")
    superseded: int = Field(0, description="Rows that gave way to a later one with the same id.")
    dropped: list[str] = Field([], description="Columns that no field took.")
    format: str = Field(description="The file's format.")
    layout: str | None = Field(None, description="The vendor's layout that named the columns.")
    encoding: str | None = Field(None, description="The encoding of a text file.")
    fields: dict[str, str] = Field(
        description="Each name in the file, and the field that it fills."
    )
    mixed: list[str] = Field([], description="Columns that gave both numbers and text.")
    added: int | None = Field(None, description="With sync or dry_run, the new records.")
    changed: int | None = Field(None, description="Those that differ from what was stored.")
    unchanged: int | None = Field(None, description="Those that do not.")
    removed: int | None = Field(None, description="The stored records that go.")
    sample: list[StoredDocument] = Field([], description="With dry_run, the first five records.")


class Index(BaseModel):
    name: str
    keys: Document
    unique: bool = False
    sparse: bool = False
    clustering: bool = False
    partial_filter: Document | None = None
    expire_after_seconds: int | None = None
    hidden: bool = False
    collation: Document | None = None
    wildcard_projection: Document | None = None
    weights: Document | None = None
    default_language: str | None = None
    language_override: str | None = None
    min: float | None = None
    max: float | None = None


class Build(Index):
    entries: int = Field(description="How many entries it has so far.")


class Indexes(BaseModel):
    indexes: list[Index]
    building: list[Build] = []


class Named(BaseModel):
    name: str
    warnings: list[str] = Field([], description="Why the index will not do what was asked.")


class Explanation(BaseModel):
    index: str | None = Field(description="The index that was used.")
    keys_examined: int
    documents_examined: int
    returned: int
    plan: Document = Field(description="For people to read; its shape may change.")
    shards: dict[str, Document] | None = Field(
        None, description="The same of each group that searched."
    )


class Shard(BaseModel):
    count: int
    bytes: int


class Collection(BaseModel):
    name: str
    schema_: Schema | None = Field(alias="schema", description="Null in a document collection.")
    count: int
    bytes: int = Field(description="What its records take, before the data file's overhead.")
    indexes: list[Index]
    compression: Compression | None
    record_bytes: int | None = Field(None, description="The size of a typed collection's struct.")
    validator: Document | None = None
    validation_level: str | None = None
    validation_action: str | None = None
    capped: Cap | None = None
    view: View | None = None
    collation: Document | None = None
    placement: Placed | None = None
    shards: dict[str, Shard] | None = Field(None, description="What each group has of it, by name.")


class Collections(BaseModel):
    collections: list[Collection]


class Member(BaseModel):
    path: str | None = Field(description="Null for the members that every struct has.")
    type: str
    offset: int
    bytes: int


class StructLayout(BaseModel):
    schema_: Schema = Field(alias="schema")
    record_bytes: int
    members: list[Member] = Field(description="In the order of their offsets.")


class Health(BaseModel):
    status: Literal["ok"]


class ProblemDetails(BaseModel):
    """An error, as in RFC 9457."""

    status: int
    title: str
    detail: str = Field(description="The bad value, and what was expected.")
    code: Code
    path: str | None = Field(None, description="The field or parameter at fault.")
    index: int | None = Field(None, description="The place in an array, counted from 0.")
    line: int | None = Field(None, description="The line of a file, counted from 1.")
