"""A backup file: a line that names the format, a compacted data file, and the SHA-256 of both."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import chain

from schemas.errors import Failure

_NAME = b"Lodestore backup "
HEADER = _NAME + b"1\n"
DIGEST_BYTES = 32


def wrap(data: Iterable[bytes]) -> Iterator[bytes]:
    digest = hashlib.sha256()
    for part in chain([HEADER], data):
        digest.update(part)
        yield part
    yield digest.digest()


class Unwrapper:
    """Extracts the data file from a backup. Trust the output only after `finish` has succeeded."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._digest = hashlib.sha256(HEADER)
        self._held = b""
        self._started = False

    def feed(self, part: bytes) -> bytes:
        held = self._held = self._held + part
        if not self._started:
            if len(held) < len(HEADER):
                return b""
            if not held.startswith(HEADER):
                raise self._foreign()
            held, self._started = held[len(HEADER) :], True
        data, self._held = held[:-DIGEST_BYTES], held[-DIGEST_BYTES:]
        self._digest.update(data)
        return data

    def finish(self) -> None:
        if not self._started:
            raise Failure(f"{self._subject} is not a Lodestore backup.")
        if self._held != self._digest.digest():
            raise Failure(f"{self._subject} is damaged or incomplete: it fails its checksum.")

    def _foreign(self) -> Failure:
        later = "is damaged, or is from a later Lodestore: upgrade to read it"
        reason = later if self._held.startswith(_NAME) else "is not a Lodestore backup"
        return Failure(f"{self._subject} {reason}.")


def unwrap(parts: Iterable[bytes], subject: str) -> Iterator[bytes]:
    unwrapper = Unwrapper(subject)
    yield from map(unwrapper.feed, parts)
    unwrapper.finish()
