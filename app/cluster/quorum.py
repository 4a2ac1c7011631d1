"""This module appends barriers to the log, and learns from them whether this node has a quorum."""

import asyncio
import logging
from contextlib import suppress
from time import monotonic

from app.cluster.coalescer import Coalescer
from app.cluster.jetstream.connection import Unavailable
from app.cluster.jetstream.log import Log
from app.cluster.replica import Replica
from schemas.errors import Code, Problem

_PROBE_SECONDS = 1
_RETRY_SECONDS = 0.1
_SHORTENED = "the log lacks records that a node has applied"

_logger = logging.getLogger("lodestore")


class Quorum:
    """Tracks whether this node can append to the log and has caught up with it."""

    def __init__(self, log: Log, replica: Replica, seconds: float) -> None:
        self._log = log
        self._replica = replica
        self._seconds = seconds
        self._barriers = Coalescer(self._pass_barrier)
        self._proved = 0.0
        self._lost: float | None = monotonic()
        self._reason = "it has just started"
        self._regained = asyncio.Event()

    @property
    def held(self) -> bool:
        return self._lost is None

    @property
    def deadline(self) -> float:
        """The time at which requests stop waiting for a quorum. Later requests fail at once."""
        return (monotonic() if self._lost is None else self._lost) + self._seconds

    async def barrier(self) -> None:
        """Wait until this node has applied every write that any node has acknowledged so far."""
        with suppress(TimeoutError):
            async with asyncio.timeout(self.deadline - monotonic()):
                while True:
                    await self._regained.wait()
                    with suppress(Unavailable):
                        return await self.attempt()
        raise self.lacking()

    async def attempt(self) -> None:
        await self._barriers.join()

    async def watch(self) -> None:
        """Append barriers regularly, so that even an idle node knows whether it has a quorum."""
        while True:
            if not self.held or monotonic() > self._proved + _PROBE_SECONDS:
                with suppress(Unavailable):
                    await self.attempt()
            await asyncio.sleep(_RETRY_SECONDS)

    def prove(self) -> None:
        if not self.held:
            _logger.info("This node has a quorum, and has caught up.")
        self._proved, self._lost = monotonic(), None
        self._regained.set()

    def lose(self, error: Unavailable) -> None:
        self._reason = str(error).rstrip(".")
        if self.held:
            _logger.warning("This node has lost its quorum: %s.", self._reason)
            self._lost = monotonic()
            self._regained.clear()

    def lacking(self) -> Problem:
        detail = (
            f"This node has no quorum, or has not caught up ({self._reason}). "
            "Try another, or read with consistency=local."
        )
        return Problem(Code.NO_QUORUM, detail)

    async def _pass_barrier(self) -> None:
        """Append a barrier, and apply the log up to it.

        This also detects a log that has lost its latest records, as happens when most of the NATS
        servers' disks are restored from backups.
        """
        replica = self._replica
        seen, known = replica.seen, max(replica.state.position, replica.ahead)
        try:
            if not self.held:
                if (last := await self._log.last_record()) < known:
                    raise Unavailable(_SHORTENED)
                known = last
            sequence = await self._log.barrier()
            await replica.reach(sequence)
            if sequence <= seen or replica.state.position < known:
                await replica.rewind()
                raise Unavailable(_SHORTENED)
        except Unavailable as error:
            self.lose(error)
            raise
        self.prove()
