"""This module records what became of the rows of an import."""

from bisect import insort
from dataclasses import dataclass, field
from itertools import islice, starmap

import orjson

from app.formats.ledger import Ledger
from app.formats.rows import Source
from schemas.errors import Code, Problem
from schemas.extjson import show
from schemas.values import Document

_LINES = 1 << 48
_MAX_ERRORS = 100
_MAX_NAMES = 1000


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
    #: These members of the answer tell how the files were read.
    reading: Document = field(default_factory=dict)
    #: These count the records that are added, changed, unchanged and removed, if that is asked.
    differences: dict[str, int] = field(default_factory=dict)
    #: In a dry run, this holds the first records as JSON.
    sample: list[bytes] | None = None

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

    def describe(self, sources: list[Source], ledger: Ledger) -> None:
        """Note how the files were read. Where they differ, their values are joined by commas."""
        self.reading = {"dropped": sorted(ledger.dropped)[:_MAX_NAMES]}
        for name in ("format", "layout", "encoding"):
            values = dict.fromkeys(getattr(source, name) for source in sources)
            self.reading[name] = ",".join(filter(None, values))
        self.reading["mixed"] = ledger.mixed[:_MAX_NAMES]
        self.reading = {name: value for name, value in self.reading.items() if value}
        self.reading["fields"] = dict(islice(ledger.fields.items(), _MAX_NAMES))

    def as_document(self) -> Document:
        errors = [
            {"line": line, "message": message}
            for line, message in starmap(self.locate, self.errors)
        ]
        answer: Document = {"imported": self.imported, "skipped": self.skipped, "errors": errors}
        if self.superseded:
            answer["superseded"] = self.superseded
        answer |= self.reading | self.differences
        if self.sample is not None:
            answer["sample"] = list(map(orjson.Fragment, self.sample))
        return answer
