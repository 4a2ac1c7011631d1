"""This module reads the lines of a stream as they arrive, in batches."""

import codecs
import gzip
import select
import zlib
from collections.abc import Iterator
from io import BufferedReader

import chardet

from schemas.errors import Failure

#: Large batches are looked up faster, since their addresses lie closer together once they are sorted.
_BATCH_BYTES = 4 << 20
_BATCH_LINES = 50_000
_HEAD_BYTES = 64 << 10
_MAX_LINE_CHARACTERS = 32 << 20
#: The first batch shows the stream's format, so it waits this long for more.
_HEAD_SECONDS = 0.5


class Lines:
    """Yields lists of lines without their `end`. A byte that cannot be decoded is escaped, not lost."""

    def __init__(self, file: BufferedReader, encoding: str | None) -> None:
        self._file = file
        #: If the lines end early, this says why.
        self.failure = ""
        self._source = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        self._head = self._read(_HEAD_BYTES, _HEAD_SECONDS)
        self.encoding = encoding or _encoding_of(self._head)
        try:
            text = self._head.decode(self.encoding, "ignore")
        except UnicodeError:
            raise Failure(f"{self.encoding} is not an encoding of files.") from None
        if "\0" in text.lstrip("\0")[:8]:  # A log that was truncated in place starts with zeros.
            raise Failure("The file is not text, plain or packed with gzip.")
        self.end = "\r" if "\r" in text[:-1] and "\n" not in text else "\n"

    @property
    def is_waiting(self) -> bool:
        """Whether the next batch has yet to be written, as in a log that is being followed."""
        return not self._is_ready(0)

    def __iter__(self) -> Iterator[list[str]]:
        decoder = codecs.getincrementaldecoder(self.encoding)("surrogateescape")
        part, unended, size = self._head, list[str](), 0
        while part:
            *lines, rest = self._decoded(decoder, part).split(self.end)
            if lines:
                lines[0], unended, size = "".join([*unended, lines[0]]), [], 0
                yield from (
                    lines[at : at + _BATCH_LINES] for at in range(0, len(lines), _BATCH_LINES)
                )
            unended.append(rest)
            if (size := size + len(rest)) > _MAX_LINE_CHARACTERS:
                self.failure = f"A line is over the limit of {_MAX_LINE_CHARACTERS} characters."
                return
            part = self._read(_BATCH_BYTES, 0)
        if last := "".join(unended) + self._decoded(decoder, b""):
            yield [last]

    def _decoded(self, decoder: codecs.IncrementalDecoder, part: bytes) -> str:
        try:
            return decoder.decode(part, final=not part)
        except UnicodeError:
            self.failure = f"The file is not whole {self.encoding}; name its --encoding."
            return ""

    def _read(self, size: int, patience: float) -> bytes:
        data = bytearray()
        try:
            while len(data) < size and (not data or self._is_ready(patience)):
                if self.failure or not (part := self._source.read1(size - len(data))):
                    break
                data += part
        except (EOFError, OSError, zlib.error) as error:
            self.failure = f"The file cannot be read to its end ({error})."
        return bytes(data)

    def _is_ready(self, seconds: float) -> bool:
        return bool(select.select([self._file], [], [], seconds)[0])


def _encoding_of(head: bytes) -> str:
    found = chardet.detect(head, encoding_era=chardet.EncodingEra.MODERN_WEB, compat_names=False)
    # Read as UTF-8, a file in any other narrow encoding passes through with its bytes unchanged.
    encoding = found["encoding"] or ""
    return encoding if encoding.startswith(("utf-8", "utf-16", "utf-32")) else "utf-8"
