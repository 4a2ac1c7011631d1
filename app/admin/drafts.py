"""Replacing a folder's data file in a way that can be interrupted at any point.

The new file is written in a *draft*, a temporary subfolder, and is renamed once it is on disk. No
process may have the folder open.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from app.admin.damage import SCRUBBED_FILE
from schemas.errors import Failure
from storage.engine import disk, journal
from storage.engine.environment import DATA_FILE, DRAFT_PREFIX, LOCK_FILE
from storage.write import checkpoint


@contextmanager
def draft(folder: Path) -> Iterator[Path]:
    """Yield an empty draft, and delete it afterwards. The caller must hold the folder's lock."""
    delete_abandoned(folder)
    try:
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=folder) as name:
            yield Path(name)
    except OSError as error:
        raise Failure(f"Cannot write in {folder}: {error.strerror}; nothing was changed.") from None


def delete_abandoned(folder: Path) -> None:
    for abandoned in folder.glob(f"{DRAFT_PREFIX}*"):
        shutil.rmtree(abandoned)


def install_data(source: Path, folder: Path) -> None:
    file = source / DATA_FILE
    file.chmod(0o600)
    disk.sync_path(file)
    checkpoint.delete(folder)
    for name in (LOCK_FILE, SCRUBBED_FILE):
        (folder / name).unlink(missing_ok=True)
    file.replace(folder / DATA_FILE)
    disk.sync_path(folder)


def install_journal(source: Path, folder: Path) -> None:
    journal.delete(folder)
    if starts := journal.segments(source):
        for start in starts:
            journal.segment_path(source, start).chmod(0o600)
            disk.sync_path(journal.segment_path(source, start))
        disk.sync_path(source / journal.FOLDER)
        shutil.rmtree(folder / journal.FOLDER, ignore_errors=True)
        (source / journal.FOLDER).rename(folder / journal.FOLDER)
        disk.sync_path(folder)
