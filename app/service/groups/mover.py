"""Moving slots from this group to another. `storage/write/commands/moves.py` explains the steps."""

import asyncio
import math
import os
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from app.service.groups.coordinator import LOCK_SECONDS, Coordinator
from app.service.groups.host import Host, hindrance_of
from schemas.errors import Code, Problem
from schemas.placement import MAIN, Move
from storage import budget
from storage.codec.record import Record
from storage.engine import history
from storage.engine.effects import Remember
from storage.engine.locks import cursor_of, hindrance
from storage.engine.records import END, Records
from storage.engine.store import Snapshot
from storage.write import outcomes
from storage.write.batch import WriteRequest
from storage.write.commands.moves import Arrive, Depart, EndMove, Inherit, moving_keys
from storage.write.commands.phases import Finish
from storage.write.outcomes import Outcome, Refusal, Result, result_of

T = TypeVar("T")

#: A step passes at most so many keys, and moves at most so many documents, or about so many bytes.
_STEP_KEYS, _STEP_RECORDS, _STEP_BYTES = 5000, 1000, 2 << 20
#: Reads of the whole collection can begin only between two steps.
_PAUSE_SECONDS = 0.02


class Mover:
    def __init__(self, host: Host, coordinator: Coordinator, collection: int, move: Move) -> None:
        self._coordinator = coordinator
        self._host, self._collection, self._move = host, collection, move
        #: The destination has been given this group's outcomes up to this revision.
        self._inherited = 0

    async def run(self, may_go_on: Callable[[], bool]) -> None:
        seen = await self._host.catch_up(self._move.to)
        self._inherited, start = await self._host.catch_up(self._host.own), b""
        while page := await self._read(partial(outcomes.page, start=start)):
            await self._host.submit(self._move.to, Inherit(page))
            start = page[-1].key + b"\0"
        while may_go_on():
            low, high = await self._read(self._next_range)
            if low == END:
                await self._host.submit(MAIN, EndMove(self._collection, self._move.number))
                await self._host.catch_up(self._host.own)
                return
            try:
                seen = await self._step(low, high, seen, b"")
            except Problem as problem:
                if hindrance_of(problem) != "locked":
                    raise
                # Transactions may keep the range locked without a gap, unless new ones are held back.
                held = self._host.catalog().by_id.get(self._collection)
                async with self._coordinator.holding(
                    [held] if held else [], 2 * LOCK_SECONDS, goes_first=True
                ) as hold:
                    seen = await self._step(low, high, seen, hold)
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _step(self, low: bytes, high: bytes, seen: int, hold: bytes) -> int:
        host, id = self._host, os.urandom(16)
        step = id, self._collection, self._move.number, low, high, hold
        send = host.insist if hold else host.send
        departure = await send(host.own, WriteRequest(Depart(*step, 2 * LOCK_SECONDS)))
        departed = result_of(departure).count
        arrival: Outcome | None = None
        try:
            records, remembered, revision = await self._read(partial(self._cargo, low, high))
            if remembered:
                await host.submit(self._move.to, Inherit(remembered))
            self._inherited = revision
            arrival = Refusal(Code.OUTCOME_UNKNOWN, "", {})  # This holds if the wait is cancelled.
            arrival = await send(
                self._move.to, WriteRequest(Arrive(*step, records, departed, seen))
            )
            return result_of(arrival).count
        finally:
            # If the documents may have arrived, the lock stays until the destination has been asked.
            if not (isinstance(arrival, Refusal) and arrival.code is Code.OUTCOME_UNKNOWN):
                await host.send(host.own, WriteRequest(Finish([id], isinstance(arrival, Result))))

    async def _read(self, work: Callable[[Snapshot], T]) -> T:
        def run() -> T:
            with self._host.store.snapshot() as snapshot:
                return work(snapshot)

        return await self._host.scheduler.run(run, math.inf, None, True)

    def _records(self, snapshot: Snapshot) -> Records:
        collection = snapshot.catalog.by_id.get(self._collection)
        if (
            not collection
            or collection.definition.state != "live"
            or collection.definition.spread.move != self._move
        ):
            raise hindrance("stale")
        return snapshot.records(collection)

    def _next_range(self, snapshot: Snapshot) -> tuple[bytes, bytes]:
        records = self._records(snapshot)
        low, count, size = cursor_of(snapshot.txn, records.collection), 0, 0
        keys = records.keys(low, END, _STEP_KEYS) if low != END else []
        for key in filter(records.collection.definition.spread.is_moving, budget.paced(keys)):
            count, size = count + 1, size + len(records.require(key))
            if count == _STEP_RECORDS or size > _STEP_BYTES:
                return low, key + b"\0"
        return low, keys[-1] + b"\0" if len(keys) == _STEP_KEYS else END

    def _cargo(
        self, low: bytes, high: bytes, snapshot: Snapshot
    ) -> tuple[list[Record], list[Remember], int]:
        records, moving = self._records(snapshot), []
        for key in moving_keys(records, low, high):
            budget.check()
            moving.append(records.record(key, records.require(key)))
        remembered = list[Remember]()
        for entry, _ in history.entries(snapshot, self._inherited):
            budget.check()
            remembered += (it for it in entry.effects if isinstance(it, Remember))
        return moving, remembered, snapshot.load_state().revision
