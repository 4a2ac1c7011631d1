"""Writing files and making them durable. Every sync of a data folder goes through this module."""

import fcntl
import os
from pathlib import Path

from schemas.errors import Failure


class SyncFailed(Failure):
    """The disk reported that it could not store data that it had accepted.

    The operating system may then drop that data and report the next sync as a success. So a failed
    sync is never retried: the process ends, and the next start recovers from the last checkpoint.
    """


def sync(descriptor: int, path: Path, is_folder: bool = False) -> None:
    """Return once all that was written to an open file is on disk. `path` names it in an error."""
    try:
        if hasattr(fcntl, "F_FULLFSYNC"):  # On macOS, fsync leaves data in the drive's own cache.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        elif is_folder:
            os.fsync(descriptor)
        else:
            os.fdatasync(descriptor)
    except OSError as error:
        raise SyncFailed(
            f"The disk failed to sync {path} ({error.strerror}), so Lodestore has stopped. Check "
            "the disk, and start Lodestore again to recover."
        ) from None


def sync_path(path: Path) -> None:
    """Sync a file's content, or the list of a folder's files."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor, path, path.is_dir())
    finally:
        os.close(descriptor)


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    written = os.pwrite(descriptor, data, offset)
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], offset + written)
