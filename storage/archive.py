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


def unwrap(parts: Iterable[bytes], subject: str) -> Iterator[bytes]:
    """Yield the data file. It is to be trusted only if this ends without a Failure."""
    digest, held, started = hashlib.sha256(HEADER), b"", False
    for part in parts:
        held += part
        if not started and len(held) >= len(HEADER):
            if held.startswith(_NAME) and not held.startswith(HEADER):
                raise Failure(
                    f"{subject} is damaged, or is from a later Lodestore: upgrade to read it."
                )
            if not held.startswith(HEADER):
                break
            held, started = held[len(HEADER) :], True
        if started:
            data, held = held[:-DIGEST_BYTES], held[-DIGEST_BYTES:]
            digest.update(data)
            yield data
    if not started:
        raise Failure(f"{subject} is not a Lodestore backup.")
    if held != digest.digest():
        raise Failure(f"{subject} is damaged or incomplete: it fails its checksum.")
