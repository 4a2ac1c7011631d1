"""Keeping room to delete when the disk is full.

LMDB copies every page that it changes, so even a delete needs free pages. Two measures keep
some pages free:

- A commit that adds data is refused if it would leave less than the *reserve*, counting the room on
  the disk, in the map and among the file's free pages. One that only removes data may use it.
- Another program can fill the disk regardless. So the reserve is also held as *ballast*, a file
  that only takes up space. The ballast is deleted when a commit that removes data finds no space,
  and is made again when there is plenty.
"""

import os
from contextlib import suppress
from time import monotonic

from schemas.errors import Code, Problem
from storage.engine.environment import DATA_FILE, Environment, LmdbTransaction

_MAX_RESERVE_BYTES = 32 << 20
#: On a small disk or map, the reserve is the size divided by this number.
_RESERVE_SHARE = 8
_SPARE_SECONDS = 0.1


class Space:
    """Measures the room that is left for data, and manages the reserve and the ballast file."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment
        self._file = environment.folder / DATA_FILE
        self._ballast = environment.folder / "reserve"
        disk = os.statvfs(environment.folder)
        self.disk_bytes = disk.f_blocks * disk.f_frsize
        #: The data file could never be larger than this.
        self.limit = min(self.disk_bytes, environment.map_bytes)
        self.reserve = min(_MAX_RESERVE_BYTES, self.limit // _RESERVE_SHARE)
        #: This much room was seen to be free beyond the reserve, and is trusted until that time.
        self._spare, self._spare_until = 0, 0.0

    def measure(self, txn: LmdbTransaction) -> tuple[int, int]:
        """Return the bytes that data takes, and how many more it may take."""
        used = txn.used_bytes()
        held = self._ballast_bytes()
        on_disk = self._file.stat().st_blocks * 512 + self._disk_free() + held
        # Keep a quarter more than the reserve: some free pages are too scattered or too new to use.
        kept = self.reserve + self.reserve // 4
        return used, max(min(on_disk, self._environment.map_bytes) - kept - used, 0)

    def has_plenty(self, written: int) -> bool:
        """Whether a commit of about so many bytes surely fits. This seldom needs a system call."""
        self._spare -= 64 * written
        if self._spare <= 0 or monotonic() > self._spare_until:
            self._spare = self.room_to_grow() - 2 * self.reserve - 64 * written
            self._spare_until = monotonic() + _SPARE_SECONDS
        return self._spare > 0

    def require_room(self, txn: LmdbTransaction) -> None:
        """Refuse a transaction that has eaten into the reserve."""
        if not self.measure(txn)[1]:
            raise Problem(
                Code.DISK_FULL,
                "There is no room for more data: free some of the disk, delete data, or raise map_bytes.",
            )

    def room_to_grow(self) -> int:
        """Return how much longer the data file can become."""
        return min(self._disk_free(), self._environment.map_bytes - self._environment.length())

    def is_starved(self) -> bool:
        return self._disk_free() < self.reserve

    def release_if_starved(self) -> bool:
        """Give up the ballast if the disk needs it, and return whether that freed anything."""
        starved = self._ballast_bytes() > 0 and self.is_starved()
        if starved:
            self.release()
        return starved

    def release(self) -> None:
        self._ballast.unlink(missing_ok=True)

    def restock(self) -> None:
        if self._ballast_bytes() < self.reserve and self._disk_free() > 2 * self.reserve:
            with suppress(OSError), self._ballast.open("wb") as file:
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(file.fileno(), 0, self.reserve)
                else:
                    file.write(bytes(self.reserve))

    def fill_holes(self) -> None:
        """Allocate disk for the holes in the data file, taking the space from the ballast.

        A page that was freed before it was ever written is a hole, so reusing it needs disk space.
        """
        self._environment.pad()
        status = self._file.stat()
        holes = status.st_size - status.st_blocks * 512
        if holes > 0 and hasattr(os, "posix_fallocate"):
            with suppress(OSError):
                os.truncate(self._ballast, max(self._ballast_bytes() - holes, 0))
            with suppress(OSError), self._file.open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, status.st_size)

    def _disk_free(self) -> int:
        disk = os.statvfs(self._environment.folder)
        return disk.f_bavail * disk.f_frsize

    def _ballast_bytes(self) -> int:
        try:
            return self._ballast.stat().st_size
        except FileNotFoundError:
            return 0
