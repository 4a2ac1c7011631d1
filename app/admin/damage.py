"""This module holds what the server knows about damage, for all of its processes.

A process that comes upon damage raises a *suspicion*. The scrubber then verifies all the data, and
reports what it finds. Damage is *known* from the suspicion until a report has no fault.
"""

import mmap
from time import monotonic_ns

import msgspec

from app.board import Board
from storage.admin.scrub import Fault

#: This file's time is the end of the last pass. It is empty unless damage is known.
SCRUBBED_FILE = "scrubbed"


class Report(msgspec.Struct):
    faults: list[Fault] = []
    #: The last suspicion that was raised before the last whole pass began.
    answered: int = 0
    #: When that pass ended, in seconds since 1970.
    finished: float = 0
    #: Whether LMDB's pages are so damaged that a write could spoil more.
    is_unsafe: bool = False


_decode = msgspec.msgpack.Decoder(Report).decode


class Damage:
    """This is made before the processes are forked."""

    def __init__(self) -> None:
        self._board = Board()
        self._shared = memoryview(mmap.mmap(-1, 16)).cast("Q")
        self.write(Report())

    @property
    def suspicion(self) -> int:
        """A number that changes with each suspicion."""
        return self._shared[0]

    @property
    def is_unsafe(self) -> bool:
        """The report's field of that name, which is quicker to read here."""
        return bool(self._shared[1])

    def suspect(self) -> None:
        self._shared[0] = monotonic_ns()

    def is_known(self) -> bool:
        report = self.read()
        return bool(report.faults) or report.answered != self.suspicion

    def read(self) -> Report:
        message = self._board.read()
        return _decode(message) if message else Report()

    def write(self, report: Report) -> None:
        self._board.write(msgspec.msgpack.encode(report))
        self._shared[1] = report.is_unsafe
