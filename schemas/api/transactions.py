"""The body of a transaction."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from schemas.api.requests import Find, Timed, UpdateOptions
from schemas.fields import Strict
from schemas.values import Document

MAX_OPERATIONS = 10_000


class _Operation(Strict):
    collection: str


class _ById(_Operation):
    id: Any = Field(description='The `_id`, as a value: `7` and `"7"` differ.')
    if_match: str | None = Field(None, description="Abort with 412 unless this is the ETag.")


class _ByIdOrFilter(_Operation):
    id: Any = Field(None, description="Stands for `filter`.")
    if_match: str | None = Field(
        None, description="With `id`: abort with 412 unless this is the ETag."
    )
    filter: Document | None = None
    many: bool = False
    expect: int | None = Field(None, ge=0, description="Abort with 409 unless this many match.")

    @property
    def by_id(self) -> bool:
        return "id" in self.model_fields_set

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.by_id == (self.filter is not None):
            raise ValueError("Expected either an id or a filter")
        if self.if_match is not None and not self.by_id:
            raise ValueError("if_match needs an id")
        return self


class InsertOperation(_Operation):
    op: Literal["insert"]
    document: Document


class GetOperation(_ById):
    op: Literal["get"]


class ReplaceOperation(_ById):
    op: Literal["replace"]
    document: Document


class UpdateOperation(_ByIdOrFilter, UpdateOptions):
    op: Literal["update"]


class DeleteOperation(_ByIdOrFilter):
    op: Literal["delete"]


class FindOperation(_Operation, Find):
    op: Literal["find"]
    expect: int | None = Field(None, ge=0, description="Abort with 409 unless this many match.")


Operation = Annotated[
    InsertOperation
    | GetOperation
    | ReplaceOperation
    | UpdateOperation
    | DeleteOperation
    | FindOperation,
    Field(discriminator="op"),
]


class Transaction(Timed):
    operations: list[Operation] = Field(max_length=MAX_OPERATIONS)
    dry_run: bool = Field(False, description="Answer as if it were done, and change nothing.")
