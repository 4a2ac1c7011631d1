"""The groups of a cluster, as the service of one worker uses them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import monotonic
from typing import TypeVar

from app.cluster.status import ClusterStatus
from app.service.groups.coordinator import Coordinator
from app.service.groups.host import Host, hindrance_of, pauses
from app.service.groups.router import Router
from app.service.scheduler import Caller
from schemas.errors import Code, Problem
from schemas.placement import MAIN
from storage.engine.environment import DRAFT_PREFIX
from storage.engine.store import Snapshot, Store
from storage.shards import gathering
from storage.shards.brief import Brief, Fetched, NeedsBranches, Unfetched
from storage.shards.wide import Wide

T = TypeVar("T")


class Groups:
    def __init__(self, host: Host, status: ClusterStatus) -> None:
        self.host, self.status = host, status
        self.coordinator = Coordinator(host)
        self.router = Router(host, self.coordinator)
        self._are_several = host.own != MAIN
        if self._are_several:
            host.consistency.mirror = host.mirror

    @property
    def are_several(self) -> bool:
        """Until a second group joins, reads and writes take none of the paths of this folder."""
        self._are_several = self._are_several or self.host.catalog().atlas is not None
        return self._are_several

    async def read(
        self,
        store: Store,
        work: Callable[[Snapshot], T],
        seconds: float,
        caller: Caller | None,
        memory_bytes: int | None,
        is_local: bool,
    ) -> T:
        """Run work on snapshots of the groups that it reaches.

        It is started again if it first opens a collection whose groups disagree, or are locked.
        """
        deadline = monotonic() + seconds
        await self.host.consistency.catch_up(local=True)
        for pause in pauses():
            if pause:
                await asyncio.sleep(pause)
            try:
                async with self.coordinator.turns:
                    with self.coordinator.begin(store, False, is_local) as wide:
                        run = partial(work if is_local else partial(_confirmed, work), wide)
                        return await self.host.scheduler.run(
                            run, seconds, caller, True, memory_bytes
                        )
            except Problem as problem:
                if not hindrance_of(last := problem) or monotonic() > deadline:
                    raise
                is_local = False
                await self.coordinator.recover(problem)
        raise last

    async def read_briefly(
        self, store: Store, work: Callable[[Snapshot], T], is_local: bool
    ) -> T | None:
        """Run work that may read only a document or two by key. Return None if it needs `read`."""
        try:
            with store.snapshot(Brief) as snapshot:
                result = work(snapshot)
            # This result rests on a catalog that no group has confirmed.
            return result if is_local else None
        except (NeedsBranches, Problem):
            return None
        except Unfetched as unfetched:
            group, want = unfetched.group, unfetched.want
        if (found := await self.host.fetch(group, is_local, want)) is None:
            return None
        with suppress(NeedsBranches, Unfetched), store.snapshot(Brief) as snapshot:
            assert isinstance(snapshot, Brief)
            if (now := snapshot.catalog.by_id.get(want[0])) and now.digest == want[1]:
                snapshot.fetched = Fetched(group, want[1], dict(zip(want[2], found, strict=True)))
                return work(snapshot)
        return None

    @asynccontextmanager
    async def gathered(self, caller: Caller) -> AsyncIterator[Store]:
        """Yield a temporary store that has all the cluster's data, as of one moment."""
        settings = self.host.settings
        with TemporaryDirectory(prefix=DRAFT_PREFIX, dir=settings.data) as folder:
            with await self.coordinator.frozen(self.host.store) as wide:
                effects = gathering.effects_of_all(wide, wide.branches.opened)
                fill = partial(gathering.filled, Path(folder), settings.map_bytes, effects)
                store = await self.host.scheduler.run(fill, float("inf"), caller, True)
            with closing(store):
                yield store

    async def close(self) -> None:
        """Finish what other nodes have asked for."""
        self.host.is_closing, deadline = True, monotonic() + self.host.settings.drain_seconds
        while self.host.busy and monotonic() < deadline:
            await asyncio.sleep(0.01)


def _confirmed(work: Callable[[Snapshot], T], wide: Wide) -> T:
    """An answer or a refusal that rests on this node's catalog alone is checked with a group."""
    try:
        result = work(wide)
    except Problem as problem:
        if problem.code in (Code.COLLECTION_NOT_FOUND, Code.IS_A_VIEW):
            wide.confirm_catalog()
        elif problem.code.status < 500:
            wide.confirm_used()
        raise
    wide.confirm_used()
    return result
