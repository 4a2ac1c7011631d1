"""The journal: the files to which every commit is appended before LMDB gets it.

A commit is durable once the journal has it. LMDB is not synced when it commits, which saves a sync
and a dozen scattered pages. `storage/write/checkpoint.py` keeps an older state of LMDB safe on disk,
and recovery applies the journal to that state.

Format
------
The journal is one stream of bytes, and an *offset* is a place in it. It is stored in *segments*, the
files in `journal/`. A segment's name is the offset of its first byte, as 16 hexadecimal digits. It
ends where the next one begins, and the last one may be padded with zeros. The stream is a sequence of
*frames*, whose numbers are little-endian:

    4 bytes   C1 4C 4A 32, which marks the start of a frame
    4 bytes   the payload's length
    8 bytes   the offset up to which the journal had been synced when this frame was written
    1 byte    1 in the last frame of a commit, and 0 in the others
    ...       the payload, which `history.py` defines
    4 bytes   the CRC-32 of the frame's offset (8 bytes) and of all the bytes above

The checksum covers the offset, so a frame is valid only in its own place. A commit is one or more
frames, and never spans two segments.

Order of syncs
--------------
1. A commit's frames are written. While the disk takes them, the writer packs the commit's blocks.
   Then the segment is synced.
2. LMDB commits, without a sync. Readers now see the change, and the client is answered.
3. If LMDB refuses the commit, the frames are cut off again, and that is synced before the refusal.

With relaxed syncing, step 1 leaves the sync to a thread or to the next checkpoint. In every mode, a
segment is synced before the next one is created, and the folder is synced before a new one is used.

Recovery
--------
LMDB records the offset that follows its last commit. `find_end` reads frames from there until one is
invalid. The journal ends after the last whole commit before that place.

An invalid frame is *torn* if it had not been synced when the power failed. No client was promised
that frame or any later one, so they are cut off. But if a later segment exists, or a later valid frame
says that the place had been synced, then the frame was damaged afterwards. Answered writes would be
lost, so that is an error.
"""

import os
import struct
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from native.kernels import is_sound, seal, start_writing
from storage.engine import disk

FOLDER = "journal"

_MARK = b"\xc1LJ2"
_HEADER = struct.Struct("<4sIQ?")
#: What a frame takes besides its payload.
FRAME_BYTES = _HEADER.size + 4
#: A sync that extends a file must also store its new length, which doubles its cost. So a small
#: commit first extends the segment with up to this many zeros, for later commits to overwrite.
_PADDING_BYTES = 256 << 10
_SMALL_COMMIT_BYTES = 32 << 10
_PAGE = bytes(4096)
_COPY_BYTES = 256 << 10


class Frame(NamedTuple):
    offset: int
    payload: bytes
    synced: int
    ends_commit: bool

    @property
    def end(self) -> int:
        return self.offset + len(self.payload) + FRAME_BYTES


class Broken(Exception):
    """The journal has no valid frame at an offset where it must have one."""

    def __init__(self, offset: int) -> None:
        self.offset = offset


def segment_path(folder: Path, start: int) -> Path:
    return folder / FOLDER / f"{start:016x}"


def segments(folder: Path) -> list[int]:
    """Return the offsets at which a data folder's segments start, in order."""
    try:
        names = os.listdir(folder / FOLDER)  # noqa: PTH208
    except FileNotFoundError:
        return []
    return sorted(int(n, 16) for n in names if len(n) == 16 and not n.strip("0123456789abcdef"))


def extent(folder: Path) -> int:
    """Return the offset at which the last segment ends, with its padding, or 0 if there is none."""
    return sum(
        start + segment_path(folder, start).stat().st_size for start in segments(folder)[-1:]
    )


def frames(folder: Path, start: int, end: int) -> Iterator[Frame]:
    """Yield the frames between two offsets, or raise Broken at the first that is not valid."""
    if start < end:
        for frame in _valid_frames(folder, start):
            yield frame
            if (start := frame.end) >= end:
                return
        raise Broken(start)


def find_end(folder: Path, start: int) -> int | None:
    """Return the offset after the last whole commit, reading from `start`.

    The result is None if the journal does not reach `start`. Damage raises Broken.
    """
    starts = segments(folder)
    if not (place := bisect_right(starts, start)):
        return None
    if starts[place - 1] + segment_path(folder, starts[place - 1]).stat().st_size < start:
        return None
    end = invalid = start
    for frame in _valid_frames(folder, start):
        invalid = frame.end
        end = invalid if frame.ends_commit else end
    if starts[-1] > invalid or any(it.synced > invalid for it in surviving_frames(folder, invalid)):
        raise Broken(invalid)
    return end


def surviving_frames(folder: Path, offset: int) -> Iterator[Frame]:
    """Yield every valid frame from an offset on, passing over whatever is damaged."""
    starts = segments(folder)
    for start in starts[max(bisect_right(starts, offset) - 1, 0) :]:
        with segment_path(folder, start).open("rb") as file:
            content, at = file.read(), max(offset - start, 0)
            while (at := content.find(_MARK, at)) >= 0:
                file.seek(at)
                if frame := _read_frame(file, start + at, start + len(content)):
                    yield frame
                at = frame.end - start if frame else at + 1


def copy(folder: Path, start: int, end: int) -> Iterator[bytes]:
    """Yield the bytes before `end`, as far back toward `start` as the segments still reach."""
    with ExitStack() as stack:
        parts: list[tuple[BinaryIO, int]] = []
        # Opening from the newest leaves no gap, since the writer deletes from the oldest.
        with suppress(FileNotFoundError):
            for first in reversed(segments(folder)):
                if start < end and first < end:
                    file = stack.enter_context(segment_path(folder, first).open("rb"))
                    file.seek(max(start - first, 0))
                    parts.append((file, end - max(start, first)))
                    end = first
        for segment, left in reversed(parts):
            while left and (part := segment.read(min(left, _COPY_BYTES))):
                left -= len(part)
                yield part


def delete(folder: Path) -> None:
    """Delete the whole journal."""
    for start in segments(folder):
        segment_path(folder, start).unlink()
    with suppress(FileNotFoundError):
        disk.sync_path(folder / FOLDER)


class Journal:
    """The writer's end of the journal. Only `sync` may be called from another thread."""

    def __init__(self, folder: Path, end: int, segment_bytes: int) -> None:
        """Open the journal to append at `end`. Whatever follows that offset is cut off."""
        self._folder = folder
        self._segment_bytes = segment_bytes
        #: The offset of the next frame, and the offset before which all frames are on disk.
        self.end, self._synced = end, 0
        self._descriptor = -1
        self._failure: disk.SyncFailed | None = None
        #: Held to sync the segment, and to replace it.
        self._lock = threading.Lock()
        (folder / FOLDER).mkdir(mode=0o700, exist_ok=True)
        disk.sync_path(folder)
        self._open(max(segments(folder), default=end))
        self.cut(end)

    def append(self, payloads: list[bytes]) -> None:
        """Write one commit, without a sync. After an OSError, the caller must `cut` it off."""
        if self._failure:
            raise self._failure
        if self.end - self._start >= self._segment_bytes:
            self.start_segment()
        parts, end, left = [], self.end, len(payloads)
        for payload in payloads:
            left -= 1
            header = _HEADER.pack(_MARK, len(payload), self._synced, not left)
            parts.append(seal(header + payload, end.to_bytes(8, "little")))
            end += len(parts[-1])
        if end > self._padded and end - self.end < _SMALL_COMMIT_BYTES:
            self._pad()
        disk.write_at(self._descriptor, b"".join(parts), self.end - self._start)
        self.end = end

    def begin_sync(self) -> None:
        """Let the disk start on the frames that a `sync` will soon wait for."""
        start = max(self._synced, self._start)
        start_writing(self._descriptor, start - self._start, self.end - start)

    def sync(self) -> None:
        with self._lock:
            if (end := self.end) > self._synced or self._failure:
                self._sync(end)

    def sync_every(self, seconds: float) -> None:
        """Start a thread that syncs so often that a frame waits about `seconds` at most."""

        def keep_syncing() -> None:
            with suppress(disk.SyncFailed):  # The next commit or checkpoint raises it again.
                while self._descriptor >= 0:
                    time.sleep(seconds / 2)
                    self.sync()

        threading.Thread(target=keep_syncing, daemon=True).start()

    def cut(self, end: int) -> None:
        """Durably remove all that follows an offset in the last segment."""
        with self._lock:
            os.ftruncate(self._descriptor, end - self._start)
            self.end = self._padded = end
            self._sync(end)

    def start_segment(self) -> None:
        if self.end > self._start:
            self.cut(self.end)
            self._open(self.end)

    def delete_before(self, offset: int) -> bool:
        """Delete the segments that end by an offset, and return whether there were any."""
        starts = segments(self._folder)
        old = starts[: max(bisect_right(starts, offset) - 1, 0)]
        for start in old:
            segment_path(self._folder, start).unlink()
        return bool(old)

    def close(self) -> None:
        with self._lock:
            os.close(self._descriptor)
            self._descriptor, self._synced = -1, self.end

    def _sync(self, end: int) -> None:
        if self._failure:
            raise self._failure
        try:
            disk.sync(self._descriptor, self._path)
        except disk.SyncFailed as failure:
            self._failure = failure
            raise
        self._synced = end

    def _open(self, start: int) -> None:
        path = segment_path(self._folder, start)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        with self._lock:
            if self._descriptor >= 0:
                os.close(self._descriptor)
            self._descriptor, self._path, self._start = descriptor, path, start
        disk.sync_path(path.parent)

    def _pad(self) -> None:
        at = max(self._padded, self.end) - self._start
        stop = at + min(_PADDING_BYTES, self._segment_bytes)
        with suppress(OSError):  # On a full disk, the commit itself may still fit.
            # One large write would be cached as one large folio, which is slow to sync in part.
            while at < stop:
                at += os.pwrite(self._descriptor, _PAGE[at % len(_PAGE) :], at)
        self._padded = self._start + at


def _valid_frames(folder: Path, offset: int) -> Iterator[Frame]:
    """Yield the frames from an offset, until one is invalid or missing."""
    starts = segments(folder)
    for place in range(max(bisect_right(starts, offset) - 1, 0), len(starts)):
        if offset < (start := starts[place]):
            return
        try:
            file = segment_path(folder, start).open("rb")
        except FileNotFoundError:
            return
        with file:
            size = os.fstat(file.fileno()).st_size
            end = min([start + size, *starts[place + 1 : place + 2]])
            file.seek(offset - start)
            while frame := _read_frame(file, offset, end):
                yield frame
                offset = frame.end


def _read_frame(file: BinaryIO, offset: int, limit: int) -> Frame | None:
    header = file.read(_HEADER.size)
    if len(header) < _HEADER.size:
        return None
    mark, length, synced, ends_commit = _HEADER.unpack(header)
    if mark != _MARK or offset + length + FRAME_BYTES > limit:
        return None
    rest = file.read(length + 4)
    if not is_sound(rest, offset.to_bytes(8, "little") + header):
        return None
    return Frame(offset, rest[:-4], synced, ends_commit)
