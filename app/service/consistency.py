"""This module decides how recent the data that a read sees must be.

On a single node every snapshot holds every acknowledged write. In a cluster this node's copy may be
behind, so a read first waits for a *barrier*: a round trip through the cluster's log, after which
the copy holds every write that was acknowledged before the read arrived.

A client may ask for a *local* read, which skips the barrier. A front end only passes on whether the
client asked for that, and this module decides what the read waits for.

In a cluster of several groups, a read passes a barrier in each group that it reaches, when it does.
"""

import socket
from collections.abc import Awaitable, Callable

from app.cluster.coalescer import Coalescer
from app.service.channel import WriterLink
from app.service.rounds import Rounds
from app.settings import Settings
from schemas.errors import Code, Problem
from storage.engine.store import Store
from storage.write.batch import WriteRequest
from storage.write.commands.target import Ping
from storage.write.outcomes import result_of


class Consistency:
    """Makes a read wait until this node's copy of the data is recent enough."""

    def __init__(
        self, settings: Settings, store: Store, control_socket: socket.socket, rounds: Rounds
    ) -> None:
        self._store = store
        self._has_copy = not settings.cluster
        self._barriers: Coalescer | None = None
        #: In a group other than `main`, this brings the mirror of the catalog up to date.
        self.mirror: Callable[[], Awaitable[None]] | None = None
        if settings.cluster:
            # Barriers have a link of their own, so that reads do not queue behind writes.
            link = WriterLink(control_socket, settings.write_queue, lambda depth: None, rounds)

            async def barrier() -> None:
                result_of(await link.submit(WriteRequest(Ping())))

            self._barriers = Coalescer(barrier)

    async def barrier(self) -> None:
        """Wait until this node holds every write that any node of its group has acknowledged so far."""
        if self._barriers:
            await self._barriers.join()

    async def catch_up(self, local: bool = False) -> None:
        """Pass a barrier, and get the latest catalog. With `local`, only check that there is a copy."""
        if self._barriers and not local:
            await self._barriers.join()
            if self.mirror:
                await self.mirror()
        if not self._has_copy:
            with self._store.snapshot() as snapshot:
                state = snapshot.load_state()
            self._has_copy = bool(state.cluster and state.revision)
            if not self._has_copy:
                raise Problem(Code.NO_QUORUM, "This node has no copy of the cluster's data yet.")
