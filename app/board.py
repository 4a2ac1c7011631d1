"""A board is a message that one process publishes, and the server's other processes read."""

import mmap

from native.kernels import is_sound, seal

_BYTES = 1 << 20
_ATTEMPTS = 1000


class Board:
    """Holds the latest message, in memory that is mapped before the processes are forked."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _BYTES)

    def write(self, message: bytes) -> None:
        sealed = seal(message)
        self._memory[: 4 + len(sealed)] = len(sealed).to_bytes(4) + sealed

    def read(self) -> bytes | None:
        """There is no lock. A read that overlaps a write fails its checksum, and is repeated."""
        for _ in range(_ATTEMPTS):
            sealed = self._memory[4 : 4 + int.from_bytes(self._memory[:4])]
            if is_sound(sealed):
                return sealed[:-4]
        return None
