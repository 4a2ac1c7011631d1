"""This module provides the temporary files that imports, exports and backups work in."""

import asyncio
import errno
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from schemas.errors import Code, Problem

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@asynccontextmanager
async def scratch_file(folder: Path) -> AsyncIterator[BinaryIO]:
    """Yield a file with no name, so that not even a crash leaves it behind."""
    try:
        file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        try:
            yield file
        finally:
            with suppress(OSError):  # Closing may fail to flush data that nobody will read.
                await asyncio.to_thread(file.close)  # Freeing gigabytes takes a while.
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        detail = f"The disk has no room for a temporary file ({error.strerror})."
        raise Problem(Code.DISK_FULL, detail) from None
