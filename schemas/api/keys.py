"""The bodies and answers of the routes about access keys."""

from typing import Annotated, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, model_validator

from schemas.fields import Strict
from schemas.keys import RoleName, scope_pattern
from schemas.values import now_ms


class CreateKey(Strict):
    name: str = Field(
        pattern=r"^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$", description="Also a driver's user."
    )
    role: RoleName
    collections: list[Annotated[str, AfterValidator(scope_pattern)]] | None = Field(
        None,
        min_length=1,
        max_length=100,
        description="Names, which may end in `*`. Leave it out for all.",
    )
    expires: Annotated[AwareDatetime, Field(strict=False)] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name in ("read", "write", "admin"):
            raise ValueError("The names of the roles belong to the keys in the settings")
        if self.expires and not now_ms() < self.expires.timestamp() * 1000 < 253_402_300_000_000:
            raise ValueError("expires should be in the future, and before the year 10000")
        return self


class Caller(BaseModel):
    name: str | None = Field(description="Null on a server with no keys.")
    role: RoleName
    collections: list[str] | None = Field(description="Null stands for all.")


class Key(Caller):
    created: AwareDatetime
    expires: AwareDatetime | None


class NewKey(Key):
    key: str = Field(description="The secret, which is never shown again.")


class KeyList(BaseModel):
    keys: list[Key]


class Ticket(BaseModel):
    ticket: str = Field(description="Send it as `?ticket=`, in place of a key.")
