"""This module records what became of the rows of an import."""

from bisect import insort
from dataclasses import dataclass, field
from itertools import starmap

from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document

_LINES = 1 << 48
_MAX_ERRORS = 100
_MAX_DROPPED = 100


@dataclass
class Report:
    """Counts an import's rows and collects its errors.

    A row is identified by its *place*: a number that combines its file and its line.
    """

    #: If this is true, a bad row is skipped. Otherwise a bad row ends the import.
    skip: bool
    imported: int = 0
    skipped: int = 0
    #: This counts the rows that were replaced by a later row with the same id.
    superseded: int = 0
    #: This holds the place and the message of each of the earliest bad rows, in order.
    errors: list[tuple[int, str]] = field(default_factory=list)
    #: This names the columns that held data but matched no field.
    dropped: set[str] = field(default_factory=set)

    _names: list[str] = field(default_factory=list)

    def begin(self, name: str) -> int:
        """Start on the next file, and return the number that turns its line numbers into places."""
        self._names.append(name)
        return (len(self._names) - 1) * _LINES

    def locate(self, place: int, detail: str) -> tuple[int, str]:
        """Return the line of a place, and a message that names its file if there are several."""
        number, line = divmod(place, _LINES)
        name = self._names[number]
        return line, f"In {show(name)}: {detail}" if name else detail

    def refuse(self, place: int, problem: Problem) -> None:
        """Record a bad row if bad rows are being skipped. Otherwise raise the client's error."""
        if problem.code is Code.UNREADABLE_FILE:
            raise problem
        if not self.skip:
            code = problem.code if problem.code is Code.DUPLICATE_KEY else Code.INVALID_ROW
            line, detail = self.locate(place, problem.detail)
            raise Problem(code, detail, **problem.where, line=line)
        self.skipped += 1
        insort(self.errors, (place, problem.detail))
        del self.errors[_MAX_ERRORS:]

    def as_document(self) -> Document:
        errors = [
            {"line": line, "message": message}
            for line, message in starmap(self.locate, self.errors)
        ]
        answer: Document = {"imported": self.imported, "skipped": self.skipped, "errors": errors}
        if self.superseded:
            answer["superseded"] = self.superseded
        if self.dropped:
            answer["dropped"] = sorted(self.dropped)[:_MAX_DROPPED]
        return answer
