"""The types that update operators share.

An operator compiles to a `Change`: a function from the old value at its path to the new value.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from msgspec import Struct

from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import MAX_DOCUMENT_BYTES, Document
from storage.budget import check


class UpdateError(Exception):
    """An operand or a value is not acceptable.

    `reason` is only a clause. The code that catches the error adds the operator and the path.
    """

    def __init__(self, reason: str, number: int = Mongo.BadValue) -> None:
        self.reason = reason
        self.number = number
        #: The path at fault. It is filled in as the error propagates, so that an update which
        #: succeeds builds no paths.
        self.parts: list[str] = []

    @classmethod
    def expected(cls, wanted: str, found: Any, number: int = Mongo.BadValue) -> "UpdateError":
        return cls(f"expected {wanted}, not {show(found)}", number)


@contextmanager
def refusing_filters() -> Iterator[None]:
    """Report a bad filter inside an update as an UpdateError."""
    try:
        yield
    except Problem as problem:
        if problem.code is not Code.BAD_FILTER:
            raise
        raise UpdateError(
            f"the condition is not valid. {problem.detail.removesuffix('.')}"
        ) from None


class Run(Struct):
    """One application of an update to one document."""

    document: Document
    now: int
    inserting: bool = False
    #: The position that `$` stands for.
    position: int | None = None
    #: The parts of each path whose value has changed.
    changed: list[list[str]] = []
    #: The paths that `$rename` has emptied, which it does from elsewhere in the walk.
    moved: list[list[str]] = []
    _written: int = 0

    def copy(self, operand: Any) -> Any:
        """Return a deep copy of an operand, so that documents do not share its parts."""
        if isinstance(operand, dict):
            check()
            self.grow(1 + sum(map(len, operand)))
            return type(operand)({name: self.copy(child) for name, child in operand.items()})
        if type(operand) is list:
            check()
            self.grow(1)
            return [self.copy(element) for element in operand]
        self.grow(len(operand) if isinstance(operand, str | bytes) else 1)
        return operand

    def grow(self, size: int) -> None:
        """Add to a lower bound on the bytes written, and refuse a document that is too large.

        Without this limit, a short update that uses `$[]` could fill the memory.
        """
        self._written += size
        if self._written > MAX_DOCUMENT_BYTES:
            detail = f"The update would make a document of over {MAX_DOCUMENT_BYTES >> 20} MiB."
            raise Problem(Code.TOO_LARGE, detail)


#: A Change takes the old value, which it may alter, and returns the new one. Either may be MISSING.
Change: TypeAlias = Callable[[Any, Run], Any]
#: The function that converts an operand to a typed field's type, or None if the path has none.
Cast: TypeAlias = Callable[[Any], Any] | None
