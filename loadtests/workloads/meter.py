"""This module counts the bytes that each side writes to disk during its turns.

Linux charges a process for the whole of each folio (a unit of page cache) that it dirties, and a
folio can be far larger than the blocks that are then written. So the device's own counter is read
too, although it includes the writes of other programs.
"""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from loadtests.clients.wrk import Round
from loadtests.harness.sides import Side
from loadtests.workloads.rounds import Result, Turn, Written

SECTOR_BYTES, SECTORS_WRITTEN = 512, 6


def metered(
    sides: Sequence[Side], turns: Sequence[Turn], take: Callable[[Sequence[Turn]], Result]
) -> Result:
    """Run the turns, and add to the result the bytes that each side wrote.

    Each side makes a checkpoint before and after, because MongoDB defers most writing until then.
    """
    device: Counter[str] = Counter()
    operations: Counter[str] = Counter()

    def watched(side: Side, turn: Turn, share: float) -> dict[str, Round]:
        start = _device_bytes(side.folder)
        timed = turn(share)
        device[side.name] += _device_bytes(side.folder) - start
        operations[side.name] += timed[side.name].answers
        return timed

    before = [_checkpoint(side) for side in sides]
    result = take([partial(watched, *pair) for pair in zip(sides, turns, strict=True)])
    for side, charged in zip(sides, before, strict=True):
        start = _device_bytes(side.folder)
        result.written[side.name] = Written(
            operations=operations[side.name],
            bytes=side.written_bytes() - charged,
            checkpointed_bytes=_checkpoint(side) - charged,
            device_bytes=device[side.name] + _device_bytes(side.folder) - start,
        )
    return result


def _checkpoint(side: Side) -> int:
    """Force a checkpoint, and return the bytes that the side has written since it started."""
    with side.awake():
        side.checkpoint()
    return side.written_bytes()


def _device_bytes(folder: Path) -> int:
    device = folder.stat().st_dev
    with suppress(FileNotFoundError):  # Some file systems have no single block device.
        counters = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/stat").read_text()
        return SECTOR_BYTES * int(counters.split()[SECTORS_WRITTEN])
    return 0
