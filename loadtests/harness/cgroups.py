"""This module caps the memory of processes, page cache included, in a child of our own cgroup.

Memory stays charged to the group that first touched it. So a process must start inside the group,
and its files must have left the page cache beforehand.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from loadtests import HarnessError

MOUNT = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    limit: int

    def enclose(self, command: Sequence[str | Path]) -> list[str | Path]:
        """Wrap a command so that it joins this group before it starts."""
        return ["sh", "-c", 'echo $$ > "$0" && exec "$@"', self.folder / "cgroup.procs", *command]


@contextmanager
def capped(limit: int, names: Sequence[str]) -> Iterator[dict[str, Cgroup]]:
    """Make a capped group for each name. Each must be empty when the block ends, to be removed."""
    with ExitStack() as stack:
        try:
            parent, version = own_group()
            if version == 2:
                _delegate(parent, stack)
            groups = {name: Cgroup(_child(parent, name, stack), limit) for name in names}
            for group in groups.values():
                _limit(group, version)
        except OSError as error:
            raise HarnessError(
                f"This machine does not let the benchmarks cap memory ({error}); they need a cgroup"
                " of their own, as from `systemd-run --user --scope -p Delegate=yes`."
            ) from None
        yield groups


def own_group() -> tuple[Path, int]:
    """Return the folder and the version of the cgroup that accounts for this process's memory."""
    paths = dict(line.split(":", 2)[1:] for line in MEMBERSHIP.read_text().splitlines())
    for controllers, path in paths.items():
        if "memory" in controllers.split(","):
            return MOUNT / controllers / path.lstrip("/"), 1
    if "" not in paths:
        raise OSError("it has no memory controller")
    return MOUNT / paths[""].lstrip("/"), 2


def evict(folder: Path) -> None:
    """Drop a folder's files from the page cache. Pages that a process has mapped would stay."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _child(parent: Path, name: str, stack: ExitStack) -> Path:
    folder = parent / f"bench-{os.getpid()}-{name}"
    folder.mkdir()
    stack.callback(folder.rmdir)
    return folder


def _delegate(parent: Path, stack: ExitStack) -> None:
    """Enable the memory controller for the children of a version 2 cgroup.

    The kernel allows that only while the parent holds no process, so this process first moves into
    a child of its own.
    """
    control = parent / "cgroup.subtree_control"
    if "memory" in control.read_text().split():
        return
    if (parent / "cgroup.procs").read_text().split() != [str(os.getpid())]:
        raise OSError(f"other processes share {parent}")
    (_child(parent, "harness", stack) / "cgroup.procs").write_text(str(os.getpid()))
    stack.callback((parent / "cgroup.procs").write_text, str(os.getpid()))
    control.write_text("+memory")
    stack.callback(control.write_text, "-memory")


def _limit(group: Cgroup, version: int) -> None:
    memory, swap = (
        ("memory.limit_in_bytes", "memory.swappiness"),
        ("memory.max", "memory.swap.max"),
    )[version - 1]
    (group.folder / memory).write_text(str(group.limit))
    with suppress(OSError):  # A kernel without swap has no such file.
        (group.folder / swap).write_text("0")
