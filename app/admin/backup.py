"""This module takes a backup while the server goes on serving.

A separate process makes the copy, because LMDB makes every transaction in a process wait while that
process is copying. The copy goes to a scratch file first, so that a slow client never keeps a
snapshot open. Every checksum in the copy is verified before any of it is sent.
"""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from app.scratch import scratch_file
from app.settings import Settings
from schemas.errors import Code, Failure, Problem
from storage.admin import archive, checker
from storage.engine import journal
from storage.engine.environment import DATA_FILE, DRAFT_PREFIX, Environment
from storage.engine.store import Store

_READ_BYTES = 256 << 10
_MAX_FAULTS = 10
#: The copying process tells why it failed by its exit status.
_FAILURES = {3: Code.DISK_FULL, 4: Code.DAMAGED}


async def backup(
    settings: Settings, store: Store, with_history: bool
) -> AsyncGenerator[bytes, None]:
    """Yield empty bytes once the copy has been made, and then the parts of the backup file.

    A peer's copy comes `with_history`, so that change tokens work on every node.
    """
    folder = store.environment.folder
    async with scratch_file(settings.data) as spool:
        arguments = "-P", "-m", __name__, str(folder), str(int(settings.map_bytes))
        copier = await asyncio.create_subprocess_exec(
            sys.executable, *arguments, stdout=spool, stderr=asyncio.subprocess.PIPE
        )
        _, complaint = await copier.communicate()
        if copier.returncode:
            code = _FAILURES.get(copier.returncode, Code.INTERNAL)
            raise Problem(code, f"The backup failed. {complaint.decode().strip()[-2000:]}")
        yield b""
        spool.seek(0)
        with store.snapshot() as snapshot:
            state = snapshot.load_state()
        end = state.journal_end
        history = journal.copy(folder, state.journal_start if with_history else end, end)
        for part in archive.wrap(iter(partial(spool.read, _READ_BYTES), b""), history, end):
            yield part


def _copy_and_verify(folder: Path, map_bytes: int) -> list[str]:
    """Write a copy of the data to the standard output, which is a file, and return its faults."""
    with closing(Environment(folder, map_bytes)) as environment:
        if faults := environment.page_faults():
            return [f"The data file is damaged. {faults[0].detail}"]
        environment.copy(sys.stdout.fileno())
    with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as name:
        Path(name, DATA_FILE).symlink_to(f"/dev/fd/{sys.stdout.fileno()}")
        with closing(Store(Path(name), map_bytes)) as copy, copy.snapshot() as snapshot:
            return list(islice(checker.check_checksums(snapshot), _MAX_FAULTS))


if __name__ == "__main__":
    try:
        if found := _copy_and_verify(Path(sys.argv[1]), int(sys.argv[2])):
            raise Problem(Code.DAMAGED, " ".join(found))
    except Failure as failure:
        sys.exit(str(failure))
    except Problem as problem:
        print(problem.detail, file=sys.stderr)
        sys.exit(next((status for status, code in _FAILURES.items() if code is problem.code), 1))
