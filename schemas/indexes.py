"""Index definitions."""

from itertools import groupby
from typing import Annotated, Any, Literal, Self, get_args

from msgspec import Struct
from pydantic import BeforeValidator, Field, WithJsonSchema, model_validator

from schemas import extjson
from schemas.fields import Strict
from schemas.values import Document

PRIMARY = "_id_"
#: In a collection with a collation, this unique index makes `_id`s differ under it too.
COLLATED_IDS = "$_id_"
#: As the last part of a path, this stands for every path below.
WILDCARD = "$**"
MAX_INDEXES = 64
MAX_INDEX_FIELDS = 32
_CODES = {
    "danish": "da", "dutch": "nl", "english": "en", "finnish": "fi", "french": "fr", "german": "de",
    "hungarian": "hu", "italian": "it", "norwegian": "nb", "portuguese": "pt", "romanian": "ro",
    "russian": "ru", "spanish": "es", "swedish": "sv", "turkish": "tr",
}  # fmt: skip
#: The code of each language of text search, by its name and by that code.
LANGUAGES = {"none": None, **_CODES, **{code: code for code in _CODES.values()}}

Direction = Literal[1, -1, "2dsphere", "2d", "cidr", "hashed", "text"]
#: Generators of clients cannot take one list of both numbers and strings.
_DIRECTION_SHAPE = WithJsonSchema(
    {
        "anyOf": [
            {"enum": [it for it in get_args(Direction) if type(it) is kind]} for kind in (int, str)
        ]
    }
)
_PLANE = (-180.0, 180.0)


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
    #: Writes maintain a hidden index, and no query uses it.
    hidden: bool = False
    #: The collation, as JSON. Until the index is declared, None stands for that of its collection.
    collation: bytes | None = b""
    #: The projection that says which paths an index of `$**` holds, as JSON.
    wildcard_projection: bytes = b""
    #: The `weights`, `default_language` and `language_override` of a text index, as JSON.
    text: bytes = b""
    #: The least and the greatest coordinate that a 2d index holds.
    span: tuple[float, float] = _PLANE
    #: Options of MongoDB's that change nothing here, as JSON. They are only listed again.
    remarks: bytes = b""

    def as_document(self) -> Document:
        flags = {
            "unique": self.unique,
            "sparse": self.sparse,
            "clustering": self.clustering,
            "hidden": self.hidden,
        }
        document: Document = {"name": self.name, "keys": dict(self.keys)}
        document |= {flag: True for flag, value in flags.items() if value}
        if self.partial_filter:
            document["partial_filter"] = extjson.loads(self.partial_filter)
        if self.expire_after_seconds is not None:
            document["expire_after_seconds"] = self.expire_after_seconds
        for name in ("collation", "wildcard_projection"):
            if text := getattr(self, name):
                document[name] = extjson.loads(text)
        ends = zip(("min", "max"), self.span, _PLANE, strict=True)
        document |= {name: end for name, end, usual in ends if end != usual}
        document |= extjson.loads(self.text or b"{}")
        return document


PRIMARY_DEFINITION = IndexDefinition(PRIMARY, (("_id", 1),))


def is_wildcard(path: str) -> bool:
    return path.rpartition(".")[2] == WILDCARD


def _direction(value: Any) -> Any:
    if type(value) is bool:
        raise ValueError('Expected 1, -1, "2dsphere", "2d", "cidr", "hashed" or "text"')
    return int(value) if value in (1, -1) else value


class CreateIndex(Strict):
    keys: dict[str, Annotated[Direction, BeforeValidator(_direction), _DIRECTION_SHAPE]] = Field(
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
    hidden: bool = Field(False, description="Keep the index up to date, and let no query use it.")
    collation: Document | None = Field(None, description="How strings compare, as in MongoDB.")
    wildcard_projection: Document | None = Field(
        None, description="The paths that `$**` stands for."
    )
    weights: dict[str, Annotated[int, Field(ge=1, lt=100_000)]] = Field(
        {}, description="How much each field of a text index counts. The default is 1."
    )
    default_language: str = Field("english", description="The language of a text index.")
    language_override: str = Field(
        "language",
        pattern=r"^[^$.][^.]*$",
        description="The field in which a document may name its own.",
    )
    min: float = Field(_PLANE[0], gt=-1e300, description="The least coordinate in a 2d index.")
    max: float = Field(_PLANE[1], lt=1e300, description="The greatest coordinate in a 2d index.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name == COLLATED_IDS:
            raise ValueError(f"The name {COLLATED_IDS} is reserved")
        spatial = sum(kind in ("2dsphere", "2d") for kind in self.keys.values())
        if spatial > 1 or (spatial and self.unique):
            raise ValueError("An index may have one 2dsphere or 2d key, and then cannot be unique")
        if not self.min < self.max or (
            self.model_fields_set & {"min", "max"} and "2d" not in self.keys.values()
        ):
            raise ValueError("Only a 2d index has a min and a max, and min is the smaller")
        wildcards = [
            kind for path, kind in self.keys.items() if is_wildcard(path) and kind != "text"
        ]
        has_text = "text" in self.keys.values()
        computed = spatial + list(self.keys.values()).count("cidr") + len(wildcards) + has_text
        if computed > 1:
            raise ValueError(
                "An index may have only one of cidr, 2dsphere, 2d, a wildcard and text"
            )
        if has_text:
            self._check_text()
        elif self.model_fields_set & {"weights", "default_language", "language_override"}:
            raise ValueError("Only a text index has weights and languages")
        if self.unique and (wildcards or "hashed" in self.keys.values()):
            raise ValueError("A hashed or wildcard index cannot be unique")
        if wildcards and (self.sparse or wildcards[0] not in (1, -1)):
            raise ValueError("A wildcard key is 1 or -1, and its index cannot be sparse")
        if self.wildcard_projection is not None and WILDCARD not in self.keys:
            raise ValueError('wildcard_projection needs the key "$**"')
        if self.sparse and self.partial_filter is not None:
            raise ValueError("An index is sparse or has a partial_filter, not both")
        if self.expire_after_seconds is not None and (len(self.keys) > 1 or computed):
            raise ValueError("expire_after_seconds needs a single key, 1 or -1, on a date field")
        return self

    def _check_text(self) -> None:
        if (
            sum(is_text for is_text, _ in groupby(kind == "text" for kind in self.keys.values()))
            > 1
        ):
            raise ValueError("The text keys of an index must be next to one another")
        if self.default_language.lower() not in LANGUAGES:
            raise ValueError(f"A text index's language is one of {', '.join(_CODES)} or none")
        if self.unique or self.clustering or self.collation not in (None, {"locale": "simple"}):
            raise ValueError("A text index cannot be unique or clustering, and has no collation")

    def _text(self) -> bytes:
        weights = {path: 1 for path, kind in self.keys.items() if kind == "text"}
        options = self.model_dump(include={"default_language", "language_override"})
        return (
            extjson.dumps({"weights": dict(sorted((weights | self.weights).items())), **options})
            if weights
            else b""
        )

    def definition(self, collation: bytes | None = None) -> IndexDefinition:
        """`collation` is this one's, as the catalog stores it."""
        default = "_".join(f"{path}_{direction}" for path, direction in self.keys.items())
        return IndexDefinition(
            self.name or (PRIMARY if self.keys == {"_id": 1} else default),
            tuple(self.keys.items()),
            self.unique,
            self.sparse,
            extjson.dumps_exact(self.partial_filter) if self.partial_filter else b"",
            self.clustering,
            self.expire_after_seconds,
            hidden=self.hidden,
            collation=b"" if "text" in self.keys.values() else collation,
            text=self._text(),
            span=(self.min, self.max),
            wildcard_projection=extjson.dumps_exact(self.wildcard_projection)
            if self.wildcard_projection
            else b"",
        )
