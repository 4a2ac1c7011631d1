"""What a worker does in its own group, for a coordinator in this process or on another node."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from random import random
from time import monotonic
from typing import cast

import msgspec

from app.cluster.coalescer import Coalescer
from app.service.consistency import Consistency
from app.service.groups.batches import Batches
from app.service.groups.peers import Peers
from app.service.pins import Pins
from app.service.scheduler import Scheduler
from app.settings import Settings
from schemas.errors import Code, Problem
from schemas.placement import MAIN
from storage.engine.catalog import Catalog
from storage.engine.locks import Lock, locks_in
from storage.engine.store import ScopedStore, Store
from storage.shards import brief
from storage.shards.branch import Branch, Opening
from storage.shards.brief import Answer, Want
from storage.spill import Room
from storage.write.batch import WriteRequest
from storage.write.commands import Command
from storage.write.commands.groups import Mirror, groups_in_use
from storage.write.commands.indexes import AbandonIndex
from storage.write.commands.keys import RevokeKey
from storage.write.commands.reach import names_in
from storage.write.interactive import InteractiveTransaction
from storage.write.outcomes import (
    IdempotencyKey,
    Outcome,
    Refusal,
    Result,
    decode_outcomes,
    recall,
    result_of,
)

#: A new branch waits for a lock until that is this old. It is then refused only what the lock covers.
_LOCK_SECONDS = 1
#: Work that locks or moves keep from running is tried again for this long.
_HINDERED_SECONDS = 20
#: In a batch, a want counts as this much, for the document that it brings back.
_WANT_BYTES = 1024


def pauses() -> Iterator[float]:
    """Yield how long to wait before each attempt at hindered work. The first is 0, and they end."""
    deadline, longest = monotonic() + _HINDERED_SECONDS, 0.002
    yield 0
    while monotonic() < deadline:
        yield random() * (longest := min(2 * longest, 0.1))


def hindrance_of(outcome: Outcome | Problem) -> str | None:
    return None if isinstance(outcome, Result) else outcome.facts.get("hindrance")


@dataclass
class Host:
    settings: Settings
    store: Store
    peers: Peers
    consistency: Consistency
    scheduler: Scheduler
    pins: Pins
    room: Callable[[], Room]
    to_writer: Callable[[WriteRequest], Awaitable[Outcome]]

    def __post_init__(self) -> None:
        self.own = self.settings.group
        self.mirror = Coalescer(self._mirror).join
        #: How many questions of other nodes are being answered. None is taken once `is_closing`.
        self.busy = 0
        self.is_closing = False
        self._locks_seen: dict[bytes, float] = {}
        self._writes = cache(lambda it: Batches[bytes, Outcome](partial(self._send_writes, it)))
        self._wants = cache(lambda *it: Batches[Want, Answer](partial(self.fetch_all, *it)))

    def catalog(self) -> Catalog:
        with self.store.snapshot() as snapshot:
            return snapshot.catalog

    def locks(self) -> dict[bytes, tuple[Lock, float]]:
        """Return each lock of this group by its id, with how long this worker has known of it."""
        with self.store.snapshot() as snapshot:
            found, now = locks_in(snapshot), monotonic()
        self._locks_seen = {it.id: self._locks_seen.get(it.id, now) for it in found}
        return {it.id: (it, now - self._locks_seen[it.id]) for it in found}

    async def send(self, group: str, request: WriteRequest) -> Outcome:
        """Have a group's writer execute a request."""
        try:
            if group == self.own:
                return await self.to_writer(request)
            encoded = msgspec.msgpack.encode(request)
            return await self._writes(group).ask(encoded, len(encoded))
        except Problem as problem:
            return Refusal.of(problem)

    async def fetch(self, group: str, is_local: bool, want: Want) -> Answer:
        return await self._wants(group, is_local).ask(want, _WANT_BYTES)

    async def fetch_all(self, group: str, is_local: bool, wants: list[Want]) -> list[Answer]:
        if group != self.own:
            return list(await self.peers.call(group, "fetch", is_local, wants))
        if not is_local:
            await self.consistency.barrier()
        with self.store.snapshot() as snapshot:
            return brief.fetch(snapshot, wants)

    async def insist(self, group: str, request: WriteRequest) -> Outcome:
        """Send a request, and again for as long as locks keep it out."""
        for pause in pauses():
            await asyncio.sleep(pause)
            if hindrance_of(outcome := await self.send(group, request)) != "locked":
                break
        return outcome

    async def submit(self, group: str, command: Command) -> Result:
        return result_of(await self.send(group, WriteRequest(command)))

    async def define(self, request: WriteRequest) -> Outcome:
        """Have `main` change its catalog, and wait for the mirrors of the groups that it concerns."""
        if self.own != MAIN:
            outcome: Outcome = await self.peers.call(
                MAIN, "define", msgspec.msgpack.encode(request), is_write=True
            )
            await asyncio.gather(self.catch_up(self.own), return_exceptions=True)
            return outcome
        before, outcome = self.catalog(), await self.to_writer(request)
        if isinstance(outcome, Result) and (after := self.catalog()).atlas:
            command = request.command
            names = names_in(command) or ()
            id = isinstance(command, AbandonIndex) and command.collection
            changed = (
                it
                for known in (before, after)
                for it in known.by_id.values()
                if it.name in names or it.id == id
            )
            concerned = {group for it in changed for group in it.definition.spread.holders}
            if isinstance(command, RevokeKey):
                concerned = {
                    *groups_in_use(after),
                    *filter(self.peers.is_heard, after.atlas.groups),
                }
            holders = sorted(concerned - {MAIN})
            failures = await asyncio.gather(*map(self.catch_up, holders), return_exceptions=True)
            if missed := [
                group
                for group, it in zip(holders, failures, strict=True)
                if isinstance(it, Exception)
            ]:
                detail = f"The change is made, but the group {missed[0]} has yet to confirm it."
                return Refusal(Code.OUTCOME_UNKNOWN, detail, {})
        return outcome

    async def catch_up(self, group: str) -> int:
        """Bring a group's catalog up to date, and return its revision."""
        if group != self.own:
            return int(await self.peers.call(group, "catch_up"))
        await self.consistency.catch_up()
        with self.store.snapshot() as snapshot:
            return snapshot.load_state().revision

    async def recall(self, group: str, key: IdempotencyKey) -> Outcome | None:
        if group != self.own:
            return cast(Outcome | None, await self.peers.call(group, "recall", key))
        await self.consistency.barrier()
        with self.store.snapshot() as snapshot:
            return recall(snapshot.txn, key)

    async def open(self, opening: Opening) -> Branch:
        """Open a branch that has every write which any group has answered so far."""
        stuck: list[Lock] = []
        if not opening.is_local:
            await self.consistency.barrier()
            earlier = [id for id, (lock, _) in self.locks().items() if lock.decider]
            while left := [it for it in map(self.locks().get, earlier) if it] if earlier else []:
                if all(age > _LOCK_SECONDS for _, age in left):
                    stuck = [lock for lock, _ in left]
                    break
                await asyncio.sleep(0.001)
                await self.consistency.barrier()
        await self.consistency.catch_up(local=True)
        store = ScopedStore(self.store, opening.scope) if opening.scope else self.store
        snapshot = (
            InteractiveTransaction(store, self.settings.limits, True)
            if opening.writes
            else store.snapshot()
        )
        return Branch(snapshot, self.room(), stuck)

    async def _send_writes(self, group: str, requests: list[bytes]) -> list[Outcome]:
        return decode_outcomes(await self.peers.call(group, "write", requests, is_write=True))

    async def _mirror(self) -> None:
        own = self.catalog()
        mirror: Mirror | None = await self.peers.call(
            MAIN, "export", self.own, own.version if own.atlas else 0
        )
        if mirror:
            known = mirror.atlas.groups.get(self.own)
            if known is None or known.epoch != own.stamp.epoch:
                raise Problem(Code.NO_QUORUM, "This node's group has not joined the cluster yet.")
            result_of(await self.insist(self.own, WriteRequest(mirror)))
