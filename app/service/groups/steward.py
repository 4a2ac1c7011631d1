"""A group's background work, which the first worker of its leading node does.

Each job can be repeated, and can be done by two nodes at once, so any node may take over at any time.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable

import msgspec

from app.service.groups.member import Groups
from app.service.groups.mover import Mover
from schemas.errors import Code, Failure, Problem
from schemas.placement import MAIN, Group
from storage.engine.locks import DECIDED, Lock, notes
from storage.write.batch import WriteRequest
from storage.write.commands.groups import Enlist
from storage.write.commands.phases import Finish, Resolve, Retire
from storage.write.outcomes import Result

_ROUND_SECONDS, _RETIRE_SECONDS = 0.1, 1

_logger = logging.getLogger("lodestore")


class Steward:
    def __init__(self, groups: Groups) -> None:
        self._groups, self._host = groups, groups.host
        self._resolving: dict[bytes, asyncio.Task[None]] = {}

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._repeat(self._follow_main, _ROUND_SECONDS))
            tasks.create_task(self._repeat(self._end_stale_locks, _ROUND_SECONDS))
            tasks.create_task(self._repeat(self._retire_decisions, _RETIRE_SECONDS))
            tasks.create_task(self._repeat(self._move, _ROUND_SECONDS))

    def _leads(self) -> bool:
        status = self._groups.status
        return any(it.leads and it.url == status.url for it in status.nodes())

    async def _repeat(self, job: Callable[[], Awaitable[None]], seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            try:
                if self._leads() and self._groups.are_several:
                    await job()
            except Problem as problem:
                if problem.code.status != 503 and problem.code is not Code.EXPECTATION_FAILED:
                    _logger.error(
                        "Work between groups failed, and will be tried again: %s.",
                        problem.code.value,
                    )
                    await asyncio.sleep(10 * _RETIRE_SECONDS)

    async def _follow_main(self) -> None:
        host, catalog = self._host, self._host.catalog()
        mains = [it for it in self._groups.status.nodes() if it.group == MAIN and it.is_live]
        if host.own == MAIN or not mains:
            return
        if not catalog.atlas:
            group = Group(host.settings.tolerate, catalog.stamp.epoch)
            outcome = await host.send(
                MAIN, WriteRequest(Enlist(host.own, group, mains[0].tolerate))
            )
            if not isinstance(outcome, Result) and outcome.code is Code.BAD_PARAMETER:
                raise Failure(outcome.detail)
        if not catalog.atlas or any(it.version > catalog.version for it in mains):
            await host.mirror()

    async def _end_stale_locks(self) -> None:
        self._resolving = {id: task for id, task in self._resolving.items() if not task.done()}
        for id, (lock, age) in self._host.locks().items():
            if age > lock.seconds and id not in self._resolving:
                self._resolving[id] = asyncio.create_task(self._resolve(lock))

    async def _resolve(self, lock: Lock) -> None:
        host = self._host
        verdict = (
            await host.send(lock.decider, WriteRequest(Resolve(lock.id)))
            if lock.decider
            else Result()
        )
        if isinstance(verdict, Result):
            await host.send(host.own, WriteRequest(Finish([lock.id], verdict.created)))

    async def _retire_decisions(self) -> None:
        """Have the other groups finish what this one has committed, and then forget that."""
        with self._host.store.snapshot() as snapshot:
            decided = {id: msgspec.msgpack.decode(it) for id, it in notes(snapshot.txn, DECIDED)}
        by_group = defaultdict[str, list[bytes]](list)
        for id, groups in decided.items():
            for group in filter(self._host.peers.is_heard, groups):
                by_group[group].append(id)
        sent = (
            self._host.send(group, WriteRequest(Finish(ids, True)))
            for group, ids in by_group.items()
        )
        outcomes = zip(by_group, await asyncio.gather(*sent), strict=True)
        done = {group for group, outcome in outcomes if isinstance(outcome, Result)}
        if ids := [id for id, groups in decided.items() if done.issuperset(groups)]:
            await self._host.submit(self._host.own, Retire(ids))

    async def _move(self) -> None:
        """Move one collection at a time. One whose destination is down does not hold up the others."""
        for collection in self._host.catalog().live.values():
            move = collection.definition.spread.move
            if move and move.source == self._host.own and self._host.peers.is_heard(move.to):
                mover = Mover(self._host, self._groups.coordinator, collection.id, move)
                await mover.run(self._leads)
