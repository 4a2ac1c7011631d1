"""Sending a write to the group that has its documents, and again if they have moved or are locked."""

import asyncio
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from app.service.groups.coordinator import Coordinator
from app.service.groups.host import Host, hindrance_of, pauses
from schemas.errors import Code, Problem
from schemas.placement import MAIN
from storage.codec.record import Record
from storage.engine.catalog import Collection
from storage.write import fence
from storage.write.batch import WriteRequest
from storage.write.commands import Command
from storage.write.commands.bulk import Bulk, Refuse
from storage.write.commands.commit import Commit, conflict
from storage.write.commands.documents import Insert, Load
from storage.write.commands.reach import WRITES, Touch, touches
from storage.write.outcomes import IdempotencyKey, Outcome, Refusal, Result

_decode_records = msgspec.msgpack.Decoder(list[Record]).decode


class Router:
    def __init__(self, host: Host, coordinator: Coordinator) -> None:
        self._host, self._coordinator = host, coordinator
        #: The number and the cursor of each collection's move, as a group last told them.
        self._cursors: dict[int, tuple[int, bytes]] = {}

    async def route(self, request: WriteRequest, group: str | None) -> Outcome:
        """Have a request executed by some `group`, or else by whichever should."""
        command = request.command
        try:
            if group:
                return await self._host.insist(group, request)
            if not isinstance(command, WRITES):
                return await self._host.define(request)
            if isinstance(command, Refuse) and not command.target:
                return await self._refuse_everywhere(request)
            if isinstance(command, Load):  # An import sends its records already encoded.
                command.records = _decode_records(msgspec.msgpack.encode(command.records))
            return await self._write(request)
        except Problem as problem:
            return Refusal.of(problem)

    async def recall(self, key: IdempotencyKey) -> Outcome | None:
        """Look for an outcome in every group that is up, since its collection may have been dropped."""
        host, atlas = self._host, self._host.catalog().atlas
        groups = filter(host.peers.is_heard, atlas.groups if atlas else ())
        recalled = await asyncio.gather(*(host.recall(group, key) for group in groups))
        return next(filter(None, recalled), None)

    async def _refuse_everywhere(self, request: WriteRequest) -> Outcome:
        """Find out whether a driver's transaction was committed, and see that it is not from now on."""
        await self._host.catch_up(self._host.own)
        catalog = self._host.catalog()
        groups = {
            MAIN,
            *(group for it in catalog.live.values() for group in it.definition.spread.holders),
        }
        outcomes = await asyncio.gather(*(self._host.insist(it, request) for it in groups))
        return min(
            outcomes,
            key=lambda it: 0 if isinstance(it, Result) else 1 if it.code.status >= 500 else 2,
        )

    async def _write(self, request: WriteRequest) -> Outcome:
        command = request.command
        for pause in pauses():
            if pause:
                await asyncio.sleep(pause)
            reached = list(touches(command, self._host.catalog()))
            is_missing = any(collection is None for collection, _ in reached)
            if (
                is_missing
                and request.idempotency_key
                and (first := await self.recall(request.idempotency_key))
            ):
                return first
            everywhere = _unpredictable(command, reached) if request.idempotency_key else []
            groups = self._groups(reached) | {
                group for it in everywhere for group in it.definition.spread.holders
            }
            group, *others = groups or [MAIN]
            if not others:
                outcome = await self._host.send(group, request)
            elif isinstance(command, Commit):
                raise conflict()  # Its transaction began before the cluster had groups.
            elif (
                isinstance(command, Load)
                and (it := reached[0].collection)
                and not fence.needs_probes(it)
            ):
                return await self._load(command, it)
            else:
                try:
                    return await self._coordinator.run(request, everywhere)
                except Problem as problem:
                    if problem.code is not Code.COLLECTION_CHANGED:
                        raise
                    group, outcome = self._host.own, Refusal.of(problem)
            if isinstance(outcome, Result):
                return outcome
            is_stale = hindrance_of(outcome) == "stale" and not self._has_learnt(reached, outcome)
            if is_stale or outcome.code is Code.COLLECTION_CHANGED:
                await asyncio.gather(*map(self._host.catch_up, {group, self._host.own}))
            if not hindrance_of(outcome):
                break
        return outcome

    async def _load(self, command: Load, collection: Collection) -> Outcome:
        """Give each group its own records of an import, which need not be stored all at once."""
        places = defaultdict[str, list[int]](list)
        for place, record in enumerate(command.records):
            places[self._owner(collection, record.key)].append(place)
        parts = (
            replace(command, records=[command.records[at] for at in own]) for own in places.values()
        )
        outcomes = await asyncio.gather(*(self._write(WriteRequest(it)) for it in parts))
        total = Result()
        for own, outcome in zip(places.values(), outcomes, strict=True):
            if isinstance(outcome, Refusal):
                index = outcome.where.get("index")
                return (
                    outcome
                    if index is None
                    else replace(outcome, where=outcome.where | {"index": own[index]})
                )
            total.count += outcome.count
            total.refused += [(own[at], refusal) for at, refusal in outcome.refused]
        total.refused.sort(key=lambda it: it[0])
        return total

    def _groups(self, reached: list[Touch]) -> set[str]:
        groups = set[str]()
        for collection, keys in reached:
            if collection is None:
                groups.add(MAIN)
            elif keys is None or fence.needs_probes(collection):
                groups.update(collection.definition.spread.holders)
            else:
                groups.update(self._owner(collection, key) for key in keys)
        return groups

    def _owner(self, collection: Collection, key: bytes) -> str:
        spread = collection.definition.spread
        number, cursor = self._cursors.get(collection.id, (0, b""))
        return spread.owner(key, cursor if spread.move and spread.move.number == number else b"")

    def _has_learnt(self, reached: list[Touch], refusal: Refusal) -> bool:
        """Note the cursor that a refusal tells, and return whether that is news."""
        collection = next(
            (it for it, _ in reached if it and it.id == refusal.facts.get("collection")), None
        )
        if not (collection and (move := collection.definition.spread.move)):
            return False
        told = refusal.facts.get("move"), refusal.facts["cursor"]
        if told[0] != move.number or told <= self._cursors.get(collection.id, (move.number, b"")):
            return False
        self._cursors[collection.id] = move.number, told[1]
        return True


def _unpredictable(command: Command, reached: list[Touch]) -> list[Collection]:
    """Return the collections in which a retry of a command may reach other groups than it does."""
    writes = command.writes if isinstance(command, Bulk) else [command]
    has_new_ids = any(isinstance(it, Insert) and it.returning for it in writes)
    return list({it.id: it for it, keys in reached if it and (has_new_ids or not keys)}.values())
