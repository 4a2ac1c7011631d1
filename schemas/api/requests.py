"""The bodies and parameters of requests. Documents inside them are left for the engine to check."""

import io
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, RootModel, model_validator

from schemas.fields import Schema, Strict
from schemas.ready_made import READY_MADE
from schemas.values import Document

MAX_LIMIT = 10_000


def _named_schema(value: Any) -> Any:
    if isinstance(value, str) and value not in READY_MADE:
        raise ValueError('Expected a schema, or "geo", "asn" or "networks"')
    return READY_MADE[value] if isinstance(value, str) else value


class NewDocument(RootModel[Document]):
    """A document to store: any object, or in a typed collection a record of its schema."""


class Compression(Strict):
    algorithm: Literal["lz4"]
    min_bytes: int = Field(256, ge=0, description="Smaller documents are stored as they are.")


class CreateCollection(Strict):
    schema_: Annotated[
        Schema | None,
        BeforeValidator(
            _named_schema, json_schema_input_type=Schema | Literal["geo", "asn", "networks"] | None
        ),
    ] = Field(None, alias="schema", description="Leave it out for a document collection.")
    compression: Compression | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.schema_ and self.compression:
            raise ValueError(
                "A typed collection's records have a fixed size, and are not compressed"
            )
        return self


class RenameCollection(Strict):
    to: str
    replace: bool = Field(False, description="Drop a collection that already has the name.")


class IdOptions(Strict):
    id_type: Literal["string", "int", "objectid"] | None = Field(
        None, description="Which id is meant, when the path spells more than one that exists."
    )


class Timed(Strict):
    timeout_ms: int = Field(30_000, ge=1, le=86_400_000)


class Count(Timed):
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


class Aggregate(Timed):
    pipeline: list[Any] = Field(description="MongoDB's aggregation stages.")


class DeleteMatching(Timed):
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


class LookupOptions(Strict):
    field: str | None = Field(None, description="The `cidr` field to search.")


class LookupBatch(Timed):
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
    schema_: Literal["geo", "asn", "networks"] | None = Field(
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


class ExportOptions(Count):
    format: Literal["ndjson", "json", "csv", "geofeed"] = "ndjson"
