"""The bodies and parameters of requests. Documents inside them are left for the engine to check."""

import io
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, RootModel, model_validator

from schemas import extjson
from schemas.definitions import collection_name
from schemas.fields import Schema, Strict
from schemas.networks import MAX_LAYERS
from schemas.placement import Placement
from schemas.ready_made import READY_MADE
from schemas.values import Document

MAX_LIMIT = 10_000

_ReadyMade = Literal["geo", "asn", "networks"]


def _named_schema(value: Any) -> Any:
    if isinstance(value, str) and value not in READY_MADE:
        raise ValueError('Expected a schema, or "geo", "asn" or "networks"')
    return READY_MADE[value] if isinstance(value, str) else value


_OptionalSchema = Annotated[
    Schema | None, BeforeValidator(_named_schema, json_schema_input_type=Schema | _ReadyMade | None)
]


class NewDocument(RootModel[Document]):
    """A document to store: any object, or in a typed collection a record of its schema."""


class Compression(Strict):
    algorithm: Literal["lz4"]
    min_bytes: int = Field(256, ge=0, description="Smaller documents are stored as they are.")


class Cap(Strict):
    size: int = Field(ge=1, le=1 << 50, description="The most bytes that its documents may take.")
    max: int | None = Field(
        None, ge=1, lt=1 << 63, description="The most documents that it may hold."
    )


class View(Strict):
    on: str = Field(
        min_length=1, description="A collection or a view of the same database, by its own name."
    )
    pipeline: list[Any] = Field([], description="MongoDB's aggregation stages.")


class Placed(Strict):
    sharded: bool = Field(
        False, description="Spread the documents over all the groups that are fit."
    )
    tolerate: int | None = Field(
        None,
        ge=0,
        le=2,
        description="A fit group survives this many failures; by default, as many as main.",
    )


class CollectionOptions(Strict):
    validator: Document | None = Field(
        None, description="A filter that each written document must match."
    )
    validation_level: Literal["strict", "moderate", "off"] | None = None
    validation_action: Literal["error", "warn"] | None = None
    capped: Cap | None = Field(
        None, description="Drop the oldest documents, to stay within these limits."
    )
    view: View | None = Field(None, description="Hold nothing, and show what a pipeline gives.")
    placement: Placed | None = Field(
        None, description="With none, the collection lives in the group main."
    )

    @property
    def placed(self) -> Placement | None:
        return Placement(it.sharded, it.tolerate) if (it := self.placement) else None

    def changes(self) -> dict[str, Any]:
        """Return the members that are set, as those of `schemas.definitions.Options`."""
        changes = self.model_dump(
            include={"validation_level", "validation_action"}, exclude_none=True
        )
        if self.validator is not None:
            changes["validator"] = extjson.dumps_exact(self.validator) if self.validator else b""
        if self.capped:
            changes |= {"cap_bytes": self.capped.size, "cap_count": self.capped.max or 0}
        if self.view:
            changes |= {
                "view_on": self.view.on,
                "pipeline": extjson.dumps_exact(self.view.pipeline),
            }
        return changes


class CreateCollection(CollectionOptions):
    schema_: _OptionalSchema = Field(
        None, alias="schema", description="Leave it out for a document collection."
    )
    compression: Compression | None = None
    collation: Document | None = Field(
        None, description="How strings compare, unless a query says."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.schema_ and self.compression:
            raise ValueError(
                "A typed collection's records have a fixed size, and are not compressed"
            )
        return self


class ChangeCollection(CollectionOptions):
    schema_: _OptionalSchema = Field(None, alias="schema")
    drop: list[str] = Field([], description="The dotted paths of the fields whose values go.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        has_options = bool(self.changes()) or "placement" in self.model_fields_set
        if bool(self.schema_) == has_options or (self.drop and not self.schema_):
            raise ValueError("Expected either a schema or other options to change")
        return self


class DescribeLayout(Strict):
    schema_: Annotated[
        Schema, BeforeValidator(_named_schema, json_schema_input_type=Schema | _ReadyMade)
    ] = Field(alias="schema")


class ChangeIndex(Strict):
    hidden: bool | None = None
    expire_after_seconds: int | None = Field(None, ge=0, lt=1 << 31)


class RenameCollection(Strict):
    to: str
    replace: bool = Field(False, description="Drop a collection that already has the name.")


class IdOptions(Strict):
    id_type: Literal["string", "int", "objectid"] | None = Field(
        None, description="Which id is meant, when the path spells more than one that exists."
    )


class Timed(Strict):
    timeout_ms: int = Field(30_000, ge=1, le=86_400_000)


class Query(Timed):
    collation: Document | None = Field(None, description="How strings compare, as in MongoDB.")
    let: Document | None = Field(None, description="Variables for the expressions.")


class Count(Query):
    filter: Document = Field({}, description="A MongoDB filter.")


class Find(Count):
    sort: Document | None = None
    projection: Document | None = None
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    skip: int = Field(0, ge=0, description="Applies to the first page only.")
    hint: str | Document | None = Field(
        None, description="The name or the keys of the index to use."
    )
    cursor: str | None = Field(None, description="The previous page's `next`.")


class Distinct(Count):
    field: str = Field(description="A dotted path.")


class Aggregate(Query):
    pipeline: list[Any] = Field(description="MongoDB's aggregation stages.")


class DeleteMatching(Query):
    filter: Document = Field(description="A MongoDB filter; `{}` matches every document.")
    many: bool = Field(False, description="Take every match, not only the first.")
    dry_run: bool = Field(False, description="Answer as if it were done, and change nothing.")


class UpdateOptions(Strict):
    update: Document | list[Document] = Field(description="Operators, a replacement or a pipeline.")
    upsert: bool = Field(False, description="Insert a document if none matches.")
    array_filters: list[Document] | None = Field(
        None, description="What each `$[name]` stands for."
    )


class UpdateMatching(UpdateOptions, DeleteMatching):
    pass


class ChangesOptions(Strict):
    after: str | None = Field(None, description="A token to resume from, as `Last-Event-ID` is.")
    follow: bool = Field(True, description="If false, end on reaching the present, with its token.")


def _split(value: Any) -> Any:
    return value.split(",") if isinstance(value, str) else value


def _layers(names: list[str]) -> list[str]:
    canonical = list(map(collection_name, names))
    if len(set(canonical)) < len(canonical):
        raise ValueError("Each collection may be named once")
    return canonical


#: A list with this mark may also be given as one text, in which commas separate the items.
COMMAS = BeforeValidator(_split)
Names = Annotated[list[str], COMMAS]


class NetworkOptions(Strict):
    field: str | None = Field(None, description="The `cidr` field to search.")


class LookupOptions(NetworkOptions):
    projection: Document | None = None


class LookupBatch(Timed):
    ips: list[str] = Field(max_length=MAX_LIMIT)
    projection: Document | None = None
    on_error: Literal["abort", "null"] = Field(
        "abort", description="With null, an unreadable address is a miss."
    )


class Layered(NetworkOptions):
    collections: Annotated[Names, AfterValidator(_layers)] = Field(
        min_length=1, max_length=MAX_LAYERS, description="The collections, with commas between."
    )


class LayeredLookup(Layered, LookupOptions):
    merge: bool = Field(False, description="Take each field from the first match that has it.")


class LayeredBatch(LayeredLookup, Timed):
    ips: list[str] = Field(max_length=MAX_LIMIT)


ImportFormat = Literal[
    "ndjson", "json", "csv", "tsv", "xlsx", "geofeed", "list", "delegated", "mmdb"
]


def _text_encoding(name: str | None) -> str | None:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError("Expected the name of a text encoding, such as cp1252") from None
    return name


class ImportOptions(Strict):
    format: ImportFormat | None = Field(
        None,
        description="ndjson, json, csv, tsv, xlsx, geofeed, list, delegated or mmdb; else detected.",
    )
    mode: Literal["upsert", "insert", "replace", "sync"] = Field(
        "upsert",
        description="upsert overwrites a taken id, insert refuses it, replace swaps the "
        "collection's whole content atomically, and sync writes only the differences.",
    )
    on_error: Literal["abort", "skip"] = Field(
        "abort", description="abort stores nothing if any row is bad; skip stores the good rows."
    )
    map: list[Annotated[str, Field(pattern=r"^.+=[^=]+$")]] = Field(
        default_factory=list,
        description="from=to: fill a field from a column or a dotted path, or with to=_ drop that. "
        "May be repeated.",
    )
    columns: str | None = Field(
        None,
        min_length=1,
        description="The names of the columns of a file with no header, such as "
        "start_ip,end_ip,asn,_,name. _ skips one.",
    )
    records: str | None = Field(
        None,
        min_length=1,
        description="The dotted path of the array of records in a JSON document.",
    )
    sheet: str | None = Field(
        None, description="The name of a workbook's sheet; by default the first."
    )
    schema_: _ReadyMade | None = Field(
        None, alias="schema", description="Create a missing collection as geo, asn or networks."
    )
    dry_run: bool = Field(False, description="Store nothing, and show what would be stored.")
    max_shrink: float | None = Field(
        None,
        ge=0,
        le=1,
        description="With replace or sync, the share of its records that the collection may lose.",
    )
    encoding: Annotated[str | None, AfterValidator(_text_encoding)] = Field(
        None, description="Such as utf-8, cp1250 or shift_jis; detected when absent."
    )
    delimiter: Literal[",", ";", "\t", "|", ":", " "] | None = Field(
        None, description="What separates a table's cells; detected when absent."
    )
    decimal: Literal[".", ","] | None = Field(
        None, description="The decimal mark; detected when absent."
    )
    header_line: int | None = Field(
        None, ge=1, description="The line of a table's header; detected when absent."
    )

    @property
    def takes_all(self) -> bool:
        """Whether the file stands for the collection's whole content."""
        return self.mode in ("replace", "sync")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.max_shrink is not None and not self.takes_all:
            raise ValueError("max_shrink needs the mode replace or sync")
        if len(self.renames()) < len(set(self.map)):
            raise ValueError("map should name each column once")
        return self

    def renames(self) -> dict[str, str]:
        return {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in self.map}


ExportFormat = Literal[
    "ndjson", "json", "csv", "geofeed", "geojson", "mmdb", "cidr", "nginx", "haproxy"
]


class ExportOptions(Count, NetworkOptions):
    format: ExportFormat = Field(
        "ndjson", description="ndjson, json, csv, geofeed, geojson, mmdb, cidr, nginx or haproxy."
    )
    fields: Names = Field([], description="The only fields to write, with commas between.")
    collapse: bool = Field(False, description="Join adjacent networks that have equal fields.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.format in ("nginx", "haproxy") and len(self.fields) != 1:
            raise ValueError(f"The format {self.format} needs fields to name exactly one field")
        return self


class LayeredExport(ExportOptions, Layered):
    pass
