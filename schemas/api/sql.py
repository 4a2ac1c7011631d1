"""The body and the answers of the route for SQL."""

from typing import Any

from pydantic import BaseModel, Field

from schemas.api.requests import Timed

MAX_SQL_CHARACTERS = 100_000


class Sql(Timed):
    query: str = Field(max_length=MAX_SQL_CHARACTERS, description="One statement.")
    parameters: list[Any] | dict[str, Any] = Field(
        [], union_mode="left_to_right", description="The values of each `?`, or of each `:name`."
    )
    database: str = Field(
        "default", pattern=r"^[^.]+$", description="Where a table with a bare name is."
    )
    explain: bool = Field(False, description="Give the plan, as `EXPLAIN` does.")
    max_rows: int | None = Field(
        None, ge=1, le=1 << 62, description="Stop a query after this many rows."
    )


class Rows(BaseModel):
    columns: list[str]
    rows: list[list[Any]]


class Changed(BaseModel):
    changed: int = Field(description="The number of documents inserted, updated or deleted.")
