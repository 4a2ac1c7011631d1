"""Schemas: the field types of a typed collection, and their options."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

MAX_SYMBOL_BYTES = 400
MAX_FIELDS = 1000
MAX_OBJECT_DEPTH = 16
MAX_ITEMS = 65_535

INTEGER_RANGES = {
    **{f"int{bits}": (-(1 << bits - 1), (1 << bits - 1) - 1) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (0, (1 << bits) - 1) for bits in (8, 16, 32)},
}
KEY_TYPES = (*INTEGER_RANGES, "string", "symbol", "cidr", "version")


class Strict(BaseModel):
    """A model that refuses unknown members and converts nothing."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class _Field(Strict):
    optional: bool = False
    default: Any = None


class NumberField(_Field):
    type: Literal["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "float64"]
    min: int | Annotated[float, Field(allow_inf_nan=False)] | None = None
    max: int | Annotated[float, Field(allow_inf_nan=False)] | None = None

    @model_validator(mode="after")
    def _check_bounds(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min should not be above max")
        return self


class StringField(_Field):
    type: Literal["string"]
    max_bytes: int = Field(ge=1, le=65_535)
    pattern: str | None = Field(None, max_length=1000)
    upper: bool = False


class PlainField(_Field):
    type: Literal["bool", "symbol", "date", "point", "cidr", "version"]


class ArrayField(_Field):
    type: Literal["array"]
    items: Annotated[NumberField | StringField | PlainField, Field(discriminator="type")]
    max_items: int = Field(ge=1, le=MAX_ITEMS)

    @model_validator(mode="after")
    def _check_items(self) -> Self:
        if self.items.optional or self.items.default is not None:
            raise ValueError("An array's items cannot be optional or have a default")
        return self


class _Fields(Strict):
    fields: dict[str, "AnyField"] = Field(min_length=1, max_length=MAX_FIELDS)

    @field_validator("fields")
    @classmethod
    def _check_names(cls, fields: dict[str, "AnyField"]) -> dict[str, "AnyField"]:
        for name in fields:
            if name in ("", "_id") or name[0] == "$" or "." in name or "\0" in name:
                raise ValueError(
                    f"A field may not be named {name!r}: a name is not empty or _id, "
                    "does not start with $, and holds no dot or NUL"
                )
        return fields


class ObjectField(_Fields, _Field):
    type: Literal["object"]


AnyField = Annotated[
    NumberField | StringField | PlainField | ArrayField | ObjectField, Field(discriminator="type")
]


class Schema(_Fields):
    key: str | None = Field(None, description="The field from which `_id` is made.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if any(path.count(".") >= MAX_OBJECT_DEPTH for path in self.paths()):
            raise ValueError(f"Objects may nest at most {MAX_OBJECT_DEPTH} deep")
        if len(self.paths()) > MAX_FIELDS:
            raise ValueError(f"A schema may have at most {MAX_FIELDS} fields")
        if self.key is not None:
            field = self.fields.get(self.key)
            if field is None or field.optional or field.type not in KEY_TYPES:
                raise ValueError(
                    f"The key {self.key!r} should name a top-level field that is not optional, "
                    "and is an integer, string, symbol, cidr or version"
                )
        return self

    def paths(self) -> dict[str, AnyField]:
        """Return every field by its dotted path, each object before its own fields."""
        return _paths(self.fields, "")

    def as_document(self) -> dict[str, Any]:
        return self.model_dump(exclude_defaults=True)


def value_type(field: AnyField) -> str:
    """Return a field's type or, for an array, the type of its items."""
    return field.items.type if isinstance(field, ArrayField) else field.type


def _paths(fields: dict[str, AnyField], prefix: str) -> dict[str, AnyField]:
    paths: dict[str, AnyField] = {}
    for name, field in fields.items():
        paths[prefix + name] = field
        if isinstance(field, ObjectField):
            paths |= _paths(field.fields, f"{prefix}{name}.")
    return paths
