"""This module reads the members of a command, or of a document inside a command."""

from collections.abc import Mapping
from typing import Any, TypeAlias, TypeVar

from app.mongo.errors import Refused, unsupported
from schemas.error_numbers import Mongo
from schemas.extjson import show
from schemas.values import Document
from storage.codec.record import Record
from storage.query.arithmetic import NUMBERS
from storage.query.numbers import clamped, truthy
from storage.query.terms import NO_TERMS, Terms

T = TypeVar("T")
#: The types that each member may have. None allows any.
Members: TypeAlias = Mapping[str, frozenset[type] | None]

#: An unknown option is accepted if it has one of these values, which ask for nothing.
_IDLE: tuple[Any, ...] = (None, False, {})
#: MongoDB has these options, and Lodestore does not.
_REFUSED = frozenset(
    [
        "timeseries",
        "encryptedFields",
        "encryptionInformation",
        "clusteredIndex",
        "storageEngine",
        "indexOptionDefaults",
        "showRecordId",
        "startAtOperationTime",
        "changeStreamPreAndPostImages",
    ]
)
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict, Record),
    "array": (list,),
    "text": (str,),
    "bool": (bool,),
    "number": tuple(NUMBERS),
    "flag": (bool, *NUMBERS),
}
_KINDS: dict[type, str] = {dict: "an object", list: "an array", str: "text"}


def members(declaration: str) -> Members:
    """Read a list such as `limit:number hint filter:object!`. Only the mark `!` refuses a null."""
    declared = {}
    for name, _, kind in (word.partition(":") for word in declaration.split()):
        null = () if kind.endswith("!") else (type(None),)
        declared[name] = frozenset((*_TYPES[kind.removesuffix("!")], *null)) if kind else None
    return declared


class Fields:
    """Reads a document's members and checks their types. A null member counts as absent."""

    __slots__ = ("owner", "raw")

    def __init__(
        self, raw: Any, owner: str, known: Members | None, unknown: int = Mongo.IDLUnknownField
    ) -> None:
        """Refuse any member that is not `known`, so that no option is silently ignored."""
        if type(raw) is not dict:
            raise Refused(Mongo.TypeMismatch, f"{owner} takes an object, not {show(raw)}.")
        self.raw: Document = raw
        self.owner = owner
        if known is None:
            return
        for name, value in raw.items():
            if name in known:
                if (types := known[name]) and type(value) not in types:
                    raise self._mismatch(name, None)
            elif value not in _IDLE:
                if name in _REFUSED:
                    raise unsupported(f"The option {show(name)} of {owner}")
                raise Refused(unknown, f"{owner} has no option {show(name)}.")

    def required(self, name: str, kind: type[T], missing: int = Mongo.IDLFailedToParse) -> T:
        if type(value := self.raw.get(name)) is kind:
            return value
        if (value := self.optional(name, kind)) is None:
            raise Refused(missing, f"{self.owner} needs {show(name)}.")
        return value

    def optional(self, name: str, kind: type[T]) -> T | None:
        value = self.raw.get(name)
        if value is None or isinstance(value, kind):
            return value
        raise self._mismatch(name, _KINDS.get(kind))

    def document(self, name: str) -> Document:
        return self.optional(name, dict) or {}

    def flag(self, name: str, default: bool = False) -> bool:
        if (value := self.raw.get(name)) is None:
            return default
        if type(value) is bool:
            return value
        if type(value) not in NUMBERS:
            raise self._mismatch(name, "true or false")
        return truthy(value)

    def integer(self, name: str) -> int | None:
        """Read a number of any type, without its fraction."""
        if (value := self.raw.get(name)) is None or type(value) is int:
            return value
        if (number := clamped(value)) is None:
            raise self._mismatch(name, "an integer")
        return number

    def count(self, name: str) -> int | None:
        number = self.integer(name)
        if number is not None and number < 0:
            raise Refused(Mongo.BadValue, f"{show(name)} may not be negative, and is {number}.")
        return number

    def sort(self) -> Document | None:
        return (self.optional("sort", dict) or None) if "sort" in self.raw else None

    def hint(self) -> str | Document | None:
        hint = self.raw.get("hint", {})
        if type(hint) not in (str, dict):
            raise Refused(
                Mongo.FailedToParse, f"A hint is a name or an object of keys, not {show(hint)}."
            )
        return None if hint == {} else hint

    def terms(self, command: "Fields | None" = None) -> Terms:
        """Return the collation, and the variables of this or else of the whole command."""
        collation, let = self.raw.get("collation"), (command or self).raw.get("let")
        return Terms(collation or None, let or None) if collation or let else NO_TERMS

    def _mismatch(self, name: str, expected: str | None) -> Refused:
        message = f"In {self.owner}, {show(name)} cannot be {show(self.raw[name])}"
        return Refused(
            Mongo.TypeMismatch, message + (f": expected {expected}." if expected else ".")
        )
