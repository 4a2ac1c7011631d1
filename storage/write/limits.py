"""The limits on the time and size of one write, and on what is kept of past writes."""

from dataclasses import dataclass
from functools import cached_property

from schemas.errors import Code, Problem

LEAST_MEMORY_BYTES = 1 << 30


@dataclass(frozen=True)
class Limits:
    write_seconds: float = 5
    write_bytes: int = 128 << 20
    log_bytes: int = 256 << 20
    log_seconds: float = 86_400
    outcome_bytes: int = 256 << 20

    @cached_property
    def memory_bytes(self) -> int:
        """The memory that one write may take."""
        return max(8 * self.write_bytes, LEAST_MEMORY_BYTES)


def too_much_change(write_bytes: int) -> Problem:
    detail = f"One write may change {write_bytes} bytes, and this changes more."
    return Problem(Code.LIMIT_EXCEEDED, detail)
