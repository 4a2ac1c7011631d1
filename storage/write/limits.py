"""The limits on the time and size of one write, and on what is kept of past writes."""

from dataclasses import dataclass

from schemas.errors import Code, Problem


@dataclass(frozen=True)
class Limits:
    write_seconds: float = 5
    write_bytes: int = 128 << 20
    log_bytes: int = 256 << 20
    log_seconds: float = 86_400
    outcome_bytes: int = 256 << 20


def too_much_change(write_bytes: int) -> Problem:
    detail = f"One write may change {write_bytes} bytes, and this changes more."
    return Problem(Code.LIMIT_EXCEEDED, detail)
