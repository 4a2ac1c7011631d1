"""This module takes a backup while the server goes on serving.

A separate process makes the copy, because LMDB makes every transaction in a process wait while that
process is copying. The copy goes to a scratch file first, so that a slow client never keeps a
snapshot open.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator
from functools import partial
from pathlib import Path

from app.scratch import scratch_file
from app.settings import Settings
from schemas.errors import Code, Failure, Problem
from storage.admin import archive
from storage.engine import journal
from storage.engine.environment import Environment
from storage.engine.store import Store

_READ_BYTES = 256 << 10


async def backup(
    settings: Settings, store: Store, with_history: bool
) -> AsyncGenerator[bytes, None]:
    """Yield empty bytes once the copy has been made, and then the parts of the backup file.

    A peer's copy comes `with_history`, so that change tokens work on every node.
    """
    async with scratch_file(settings.data) as spool:
        arguments = "-P", "-m", __name__, str(settings.data), str(int(settings.map_bytes))
        copier = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=spool, stderr=asyncio.subprocess.PIPE
        )
        _, complaint = await copier.communicate()
        if copier.returncode:
            code = (
                Code.DISK_FULL
                if copier.returncode == Code.DISK_FULL.status % 256
                else Code.INTERNAL
            )
            raise Problem(code, f"The backup failed. {complaint.decode().strip()[-300:]}")
        yield b""
        spool.seek(0)
        with store.snapshot() as snapshot:
            state = snapshot.load_state()
        end = state.journal_end
        history = journal.copy(settings.data, state.journal_start if with_history else end, end)
        for part in archive.wrap(iter(partial(spool.read, _READ_BYTES), b""), history, end):
            yield part


if __name__ == "__main__":
    try:
        Environment(Path(sys.argv[1]), int(sys.argv[2])).copy(sys.stdout.fileno())
    except Failure as failure:
        sys.exit(str(failure))
    except Problem as problem:
        print(problem.detail, file=sys.stderr)
        sys.exit(problem.code.status % 256)
