"""This module reads the members of a command, or of a document inside a command."""

from collections.abc import Set
from typing import Any, TypeVar

from app.mongo.errors import Mongo, Refused, unsupported
from schemas.extjson import show
from schemas.values import Document
from storage.query.numbers import whole

T = TypeVar("T")

#: An unsupported option is accepted if it has one of these values, which ask for nothing.
_IDLE: tuple[Any, ...] = (None, False, {}, {"locale": "simple"})
_KINDS: dict[type, str] = {dict: "an object", list: "an array", str: "text"}


class Fields:
    """Reads a document's members and checks their types. A null member counts as absent."""

    __slots__ = ("owner", "raw")

    def __init__(self, raw: Any, owner: str, known: Set[str]) -> None:
        """Refuse any member that is not in `known`, so that no option is silently ignored."""
        if type(raw) is not dict:
            raise Refused(Mongo.TypeMismatch, f"{owner} takes an object, not {show(raw)}.")
        self.raw: Document = raw
        self.owner = owner
        for name in raw:
            if name not in known and raw[name] not in _IDLE:
                raise unsupported(f"The option {show(name)} of {owner}")

    def required(self, name: str, kind: type[T]) -> T:
        value = self.optional(name, kind)
        if value is None:
            raise Refused(Mongo.FailedToParse, f"{self.owner} needs {show(name)}.")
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
        if not isinstance(value, int | float):
            raise self._mismatch(name, "true or false")
        return bool(value)

    def integer(self, name: str) -> int | None:
        if (value := self.raw.get(name)) is None or type(value) is int:
            return value
        if (number := whole(value)) is None:
            raise self._mismatch(name, "an integer")
        return number

    def count(self, name: str) -> int | None:
        number = self.integer(name)
        if number is not None and number < 0:
            raise Refused(Mongo.BadValue, f"{show(name)} may not be negative, and is {number}.")
        return number

    def sort(self) -> Document | None:
        """Return the sort, if there is one. A sort by `$natural` becomes a sort by `_id`."""
        sort = self.optional("sort", dict)
        return {"_id": sort["$natural"]} if sort and list(sort) == ["$natural"] else sort or None

    def hint(self) -> str | Document | None:
        hint = self.raw.get("hint")
        return hint if type(hint) is str else self.optional("hint", dict) or None

    def _mismatch(self, name: str, expected: str | None) -> Refused:
        message = f"In {self.owner}, {show(name)} cannot be {show(self.raw[name])}"
        return Refused(
            Mongo.TypeMismatch, message + (f": expected {expected}." if expected else ".")
        )
