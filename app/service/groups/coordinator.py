"""Running a write that needs several groups. `storage/write/commands/phases.py` explains its commit.

The write runs on a snapshot in each group, and locks nothing until it commits. If what it read has
changed by then, it runs again. After a few conflicts it first takes *holds*, which keep other writes
out.
"""

import asyncio
import math
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from time import monotonic

from msgspec.structs import replace

from app.service.groups.branches import LinkedBranches
from app.service.groups.host import Host, hindrance_of, pauses
from app.service.groups.peers import unreachable
from schemas.errors import Code, Problem
from schemas.placement import MAIN
from storage.engine.catalog import Collection
from storage.engine.effects import size_of
from storage.engine.locks import hindrance
from storage.engine.store import Store
from storage.shards.branch import Opening
from storage.shards.wide import Wide
from storage.write.batch import WriteRequest
from storage.write.commands import Command
from storage.write.commands.commit import conflict
from storage.write.commands.phases import Decide, Finish, Hold, Part, Prepare, Ticket
from storage.write.commands.reach import touches
from storage.write.outcomes import (
    IdempotencyKey,
    Outcome,
    Refusal,
    Result,
    decode_outcome,
    is_transient,
    result_of,
)

#: A group resolves a lock itself once the lock is this old. A large write gets one second more for
#: each `_BYTES_A_SECOND` bytes.
LOCK_SECONDS, _BYTES_A_SECOND = 2, 2 << 20
_ATTEMPTS_UNHELD = 3
#: The answer waits this long for the other groups to apply a commit. Reads there wait for it anyway.
_FINISH_SECONDS = 1
#: A write across groups also waits for them, so it gets this many times `write_seconds`.
_TIME_FACTOR = 4
#: Each read or write across groups has a snapshot open, so those beyond this many wait their turn.
_MAX_AT_ONCE = 128


class Coordinator:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.turns = asyncio.Semaphore(_MAX_AT_ONCE)
        self._finishing: set[asyncio.Task[Outcome]] = set()

    def begin(self, store: Store, writes: bool, is_local: bool = False) -> Wide:
        branches = LinkedBranches(self._host, Opening(writes, is_local, store.scope))
        return Wide(store, self._host.settings.limits, branches, writes)

    async def recover(self, hindered: Problem | Refusal) -> None:
        """If a group disagrees with this one about a definition, bring both up to date."""
        if group := hindered.facts.get("group"):
            await asyncio.gather(*map(self._host.catch_up, {group, self._host.own}))

    async def run(self, request: WriteRequest, everywhere: list[Collection]) -> Outcome:
        """Run a command. Every holder of the collections in `everywhere` keeps its outcome."""
        limits, used = self._host.settings.limits, list[Collection]()
        seconds = min(request.seconds, _TIME_FACTOR * limits.write_seconds)
        deadline, took = monotonic() + request.seconds, 0.0
        for attempt, pause in enumerate(pauses()):
            await asyncio.sleep(pause)
            held = used if attempt >= _ATTEMPTS_UNHELD else []
            try:
                async with self.turns, self.holding(held, LOCK_SECONDS + 2 * took) as hold:
                    started, wide = monotonic(), self.begin(self._host.store, writes=True)
                    try:
                        outcome, parts = await self._host.scheduler.run(
                            partial(_execute, wide, request, everywhere),
                            seconds,
                            None,
                            True,
                            limits.memory_bytes,
                        )
                    finally:
                        used, took = wide.used or used, monotonic() - started
                        wide.close()
                    return await self._commit(
                        parts, request.idempotency_key, outcome, hold, attempt
                    )
            except Problem as problem:
                if not (hindrance_of(problem) or problem.code is Code.EXPECTATION_FAILED):
                    raise
                await self.recover(problem)
            if monotonic() > deadline:
                raise Problem(
                    Code.TIMEOUT,
                    "The write ran past its time limit, since others kept changing its data.",
                )
        raise hindrance("locked")

    async def commit(self, parts: dict[str, Part], key: IdempotencyKey) -> Outcome:
        """Commit a driver's transaction. Only the driver can run that again."""
        writes = any(part.commit.effects for part in parts.values())
        for attempt, pause in enumerate(pauses()):
            await asyncio.sleep(pause)
            try:
                return await self._commit(parts, key if writes else None, Result(), b"", 0)
            except Problem as problem:
                if not hindrance_of(problem):
                    raise
                if hindrance_of(problem) == "stale" or attempt > 2 * _ATTEMPTS_UNHELD:
                    break
        raise conflict()

    @asynccontextmanager
    async def holding(
        self, collections: Iterable[Collection], seconds: float, goes_first: bool = False
    ) -> AsyncIterator[bytes]:
        """Keep other writes out of some collections, for up to `seconds`. Yield the id of the holds."""
        id, by_group, asked = os.urandom(16), defaultdict[str, list[int]](list), list[str]()
        for collection in collections:
            for group in collection.definition.spread.holders:
                by_group[group].append(collection.id)
        try:
            # All take their holds in one order, so none waits in a circle.
            for group in sorted(by_group):
                asked.append(group)
                hold = Hold(id, by_group[group], seconds, goes_first)
                result_of(await self._host.insist(group, WriteRequest(hold)))
            yield id
        finally:
            await self._finish(asked, Finish([id], False))

    async def frozen(self, store: Store) -> Wide:
        """Return a snapshot of the whole cluster at one moment. Writes wait while it is opened."""
        for pause in pauses():
            await asyncio.sleep(pause)
            await self._host.catch_up(self._host.own)
            wide = self.begin(store, writes=False)
            try:
                everything = wide.catalog.live.values()
                async with self.holding(everything, 2 * LOCK_SECONDS, goes_first=True) as hold:
                    await self._host.scheduler.run(wide.open_all, math.inf)
                    groups = wide.branches.opened
                    # A hold that had lapsed would no longer be there.
                    released = await self._finish(groups, Finish([hold], False))
                    holders = {group for it in everything for group in it.definition.spread.holders}
                    if all(
                        isinstance(it := released.get(group), Result) and it.count
                        for group in holders
                    ):
                        return wide
            except BaseException as error:
                wide.close()
                if not (isinstance(error, Problem) and hindrance_of(error)):
                    raise
                await self.recover(error)
            else:
                wide.close()
        raise hindrance("locked")

    async def _commit(
        self,
        parts: dict[str, Part],
        key: IdempotencyKey | None,
        outcome: Outcome,
        hold: bytes,
        attempt: int,
    ) -> Outcome:
        writers = [group for group, part in parts.items() if part.commit.effects]
        has_etag = isinstance(outcome, Result) and outcome.etag and writers
        ticket = Ticket(
            os.urandom(16), hold, key, replace(outcome, etag="") if has_etag else outcome
        )
        if not (writers or key):
            for checked in await self._send_all(
                {it: Decide(ticket, part, []) for it, part in parts.items()}
            ):
                result_of(checked)
            return outcome
        decider = MAIN if MAIN in parts else next(iter(writers or parts))
        others = [group for group in parts if group != decider]
        size = sum(size_of(effect) for part in parts.values() for effect in part.commit.effects)
        seconds = LOCK_SECONDS + attempt // _ATTEMPTS_UNHELD + size / _BYTES_A_SECOND
        answers = await self._send_all(
            {it: Prepare(ticket, parts[it], decider, seconds) for it in others}
        )
        locked = [group for group, it in zip(others, answers, strict=True) if _may_have_run(it)]
        if is_asked := all(isinstance(it, Result) and not it.answer for it in answers):
            answers = [
                await self._host.send(decider, WriteRequest(Decide(ticket, parts[decider], others)))
            ]
        last = answers[0]
        if is_asked and isinstance(last, Result) and not last.answer:
            applied = {decider: last} | await self._finish(others, Finish([ticket.id], True))
            stored = applied.get(writers[0]) if has_etag else None
            return (
                replace(outcome, etag=stored.etag) if isinstance(stored, Result) else ticket.outcome
            )
        if is_asked and _may_have_run(last):
            # It may have been committed. Each of the other groups will ask the decider.
            return last
        await self._finish(locked, Finish([ticket.id], False))
        if first := next(
            (it.answer for it in answers if isinstance(it, Result) and it.answer), None
        ):
            return decode_outcome(first)
        group, refusal = next(
            it
            for it in zip([decider] if is_asked else others, answers, strict=True)
            if isinstance(it[1], Refusal)
        )
        assert isinstance(refusal, Refusal)
        raise unreachable(group) if refusal.code is Code.OUTCOME_UNKNOWN else refusal.problem()

    async def _send_all(self, commands: dict[str, Command]) -> list[Outcome]:
        return await asyncio.gather(
            *(self._host.send(group, WriteRequest(it)) for group, it in commands.items())
        )

    async def _finish(self, groups: list[str], command: Finish) -> dict[str, Outcome]:
        """Return the outcomes that come soon. A group that is not reached ends its lock itself."""
        tasks = {
            it: asyncio.create_task(self._host.send(it, WriteRequest(command))) for it in groups
        }
        for task in tasks.values():
            self._finishing.add(task)
            task.add_done_callback(self._finishing.discard)
        if tasks:
            await asyncio.wait(tasks.values(), timeout=_FINISH_SECONDS)
        return {group: task.result() for group, task in tasks.items() if task.done()}


def _may_have_run(outcome: Outcome) -> bool:
    return (
        not outcome.answer if isinstance(outcome, Result) else outcome.code is Code.OUTCOME_UNKNOWN
    )


def _execute(
    wide: Wide, request: WriteRequest, everywhere: list[Collection]
) -> tuple[Outcome, dict[str, Part]]:
    """A refusal and a dry run write nothing, but what they read is checked like any other."""
    outcome: Outcome
    for collection, keys in touches(request.command, wide.catalog):
        if collection and keys:
            wide.records(collection).expect(keys)
    try:
        outcome = request.command.execute(wide)
    except Problem as problem:
        if is_transient(problem.code):
            raise
        if problem.code is Code.COLLECTION_NOT_FOUND:
            wide.confirm_catalog()
        outcome = Refusal.of(problem)
    wide.join([it for known in everywhere if (it := wide.catalog.by_id.get(known.id))])
    wide.confirm_used()
    parts = wide.commit_command()
    if request.dry_run or isinstance(outcome, Refusal):
        for part in parts.values():
            part.commit.effects, part.probes = [], []
    return outcome, parts
