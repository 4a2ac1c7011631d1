"""What became of a file's rows."""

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
    #: Whether a bad row is passed over, rather than ending the import.
    skip: bool
    imported: int = 0
    skipped: int = 0
    #: Rows that gave way to a later one with the same id.
    superseded: int = 0
    #: The earliest bad rows, in order.
    errors: list[tuple[int, str]] = field(default_factory=list)
    #: Columns that held something, and that no field took.
    dropped: set[str] = field(default_factory=set)

    _names: list[str] = field(default_factory=list)

    def begin(self, name: str) -> int:
        """Start on one of an archive's files. Returns what to add to its lines, to keep them apart."""
        self._names.append(name)
        return (len(self._names) - 1) * _LINES

    def locate(self, place: int, detail: str) -> tuple[int, str]:
        """Return the line of a place, and a message that names its file if there are several."""
        number, line = divmod(place, _LINES)
        name = self._names[number]
        return line, f"In {show(name)}: {detail}" if name else detail

    def refuse(self, place: int, problem: Problem) -> None:
        """Note a bad row, or raise what the client is told."""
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
