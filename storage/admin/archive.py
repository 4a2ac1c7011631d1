"""The format of a backup, in which a node also sends its copy to a peer.

    "Lodestore backup 2" and a line feed
    a compacted data file
    a part of the journal, which is empty in a backup
    8 bytes, little-endian    the offset at which that part ends
    8 bytes, little-endian    its length
    32 bytes                  the SHA-256 of all the bytes above

Version 1 has only the first line, the data file and the SHA-256.
"""

import hashlib
import os
import shutil
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from schemas.errors import Failure
from storage.engine import journal
from storage.engine.environment import DATA_FILE, FORMAT

_NAME = b"Lodestore backup "
_HEADERS = {b"%b%d\n" % (_NAME, version): version for version in range(1, FORMAT + 1)}
_HEADER = max(_HEADERS)
_TRAILER = struct.Struct("<QQ")
_DIGEST_BYTES = 32


def wrap(data: Iterable[bytes], history: Iterable[bytes], journal_end: int) -> Iterator[bytes]:
    def content() -> Iterator[bytes]:
        yield _HEADER
        yield from data
        length = 0
        for part in history:
            length += len(part)
            yield part
        yield _TRAILER.pack(journal_end, length)

    digest = hashlib.sha256()
    for part in content():
        digest.update(part)
        yield part
    yield digest.digest()


class Unwrapper:
    """Strips the first line and the checksum. Trust the rest only after `finish` has returned."""

    def __init__(self, subject: str) -> None:
        self._subject = subject
        self._digest = hashlib.sha256()
        self._held = b""
        self._version = 0

    def feed(self, part: bytes) -> bytes:
        held = self._held = self._held + part
        if not self._version:
            header, held = held[: len(_HEADER)], held[len(_HEADER) :]
            if len(header) < len(_HEADER):
                return b""
            if header not in _HEADERS:
                raise self._foreign()
            self._version = _HEADERS[header]
            self._digest.update(header)
        data, self._held = held[:-_DIGEST_BYTES], held[-_DIGEST_BYTES:]
        self._digest.update(data)
        return data

    def finish(self) -> None:
        if not self._version:
            raise Failure(f"{self._subject} is not a Lodestore backup.")
        if self._held != self._digest.digest():
            raise Failure(f"{self._subject} is damaged or incomplete: it fails its checksum.")

    def unwrap(self, parts: Iterable[bytes]) -> Iterator[bytes]:
        yield from map(self.feed, parts)
        self.finish()

    def separate(self, folder: Path) -> None:
        """Move the journal out of a folder's data file, to which all the content was written."""
        if self._version == 1:
            return
        with (folder / DATA_FILE).open("r+b") as file:
            trailer_at = file.seek(-_TRAILER.size, os.SEEK_END)
            end, length = _TRAILER.unpack(file.read())
            file.truncate(trailer_at)
            if length:
                (folder / journal.FOLDER).mkdir(mode=0o700)
                file.seek(trailer_at - length)
                with journal.segment_path(folder, end - length).open("wb") as segment:
                    shutil.copyfileobj(file, segment)
                file.truncate(trailer_at - length)

    def _foreign(self) -> Failure:
        later = "is damaged, or is from a later Lodestore: upgrade to read it"
        reason = later if self._held.startswith(_NAME) else "is not a Lodestore backup"
        return Failure(f"{self._subject} {reason}.")
