"""The host's end of a link from another node."""

import asyncio
import logging
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any

import msgspec

from app.service.channel import Frames
from app.service.groups import parcels
from app.service.groups.host import Host
from app.service.groups.peers import unreachable
from app.service.links import answering
from schemas.errors import Code, Problem
from storage.shards.branch import Branch, Opening, Question
from storage.shards.brief import Want
from storage.write.batch import WriteRequest
from storage.write.commands.groups import Mirror
from storage.write.outcomes import IdempotencyKey, Outcome, Refusal

#: A coordinator that has branches here sends something far more often than this.
_SILENCE_SECONDS = 10

_decode_request = msgspec.msgpack.Decoder(WriteRequest).decode
_logger = logging.getLogger("lodestore")


@dataclass
class _Hosted:
    branch: Branch | None = None
    is_busy: bool = False
    has_left: bool = False


class Guest:
    """Answers the questions of one link. Its branches end with it."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._hosted: dict[int, _Hosted] = {}
        self._has_spoken, self._is_lost = True, False
        self.frames = Frames(answering(self._answer), self._lost)
        self._watch()

    async def _answer(self, parcel: bytes) -> bytes:
        self._has_spoken = True
        self._host.busy += 1
        try:
            verb, *arguments = parcels.unpack(parcel)
            if self._host.is_closing and verb in ("write", "define", "open", "fetch"):
                raise unreachable(self._host.own)
            answer = await getattr(self, f"_{verb}")(*arguments)
            return b"" if verb == "close" else parcels.pack_answer(answer)
        except Problem as problem:
            return parcels.pack_answer(problem)
        except Exception:
            _logger.exception("Another node's question failed.")
            return parcels.pack_answer(Problem(Code.INTERNAL, "Another node's log has the cause."))
        finally:
            self._host.busy -= 1

    async def _ping(self) -> None:
        pass

    async def _write(self, requests: list[bytes]) -> bytes:
        outcomes = [await it for it in list(map(self._submitted, requests))]
        _require_sent(outcomes)
        return msgspec.msgpack.encode(outcomes)

    def _submitted(self, request: bytes) -> Awaitable[Outcome]:
        try:
            return self._host.to_writer(_decode_request(request))
        except Problem as problem:
            return asyncio.sleep(0, Refusal.of(problem))

    async def _fetch(self, is_local: bool, wants: list[Want]) -> Any:
        return await self._host.fetch_all(self._host.own, is_local, wants)

    async def _define(self, request: bytes) -> Outcome:
        _require_sent([outcome := await self._host.define(_decode_request(request))])
        return outcome

    async def _catch_up(self) -> int:
        return await self._host.catch_up(self._host.own)

    async def _recall(self, key: IdempotencyKey) -> Outcome | None:
        return await self._host.recall(self._host.own, key)

    async def _export(self, group: str, version: int) -> Mirror | None:
        await self._host.consistency.barrier()
        catalog = self._host.catalog()
        return Mirror.of(catalog, group) if catalog.version > version else None

    async def _open(self, number: int, opening: Opening, question: Question, seconds: float) -> Any:
        hosted = self._hosted[number] = _Hosted(is_busy=True)
        try:
            hosted.branch = await self._host.open(opening)
        except BaseException:
            self._hosted.pop(number, None)
            raise
        self._host.pins.hold(id(hosted), lambda _: self._end(number))
        return await self._run(hosted, question, seconds)

    async def _ask(self, number: int, question: Question, seconds: float) -> Any:
        if (hosted := self._hosted.get(number)) is None:
            raise Problem(
                Code.TIMEOUT, "Another group ended the query, since it kept its snapshot too long."
            )
        return await self._run(hosted, question, seconds)

    async def _close(self, number: int) -> None:
        self._end(number)

    async def _run(self, hosted: _Hosted, question: Question, seconds: float) -> Any:
        hosted.is_busy, branch = True, hosted.branch
        assert branch is not None
        try:
            return await self._host.scheduler.run(lambda: branch.answer(question), seconds, hosted)
        finally:
            hosted.is_busy = False
            self._release(hosted)

    def _end(self, number: int) -> None:
        if hosted := self._hosted.pop(number, None):
            hosted.has_left = True
            self._release(hosted)

    def _release(self, hosted: _Hosted) -> None:
        if hosted.has_left and hosted.branch and not hosted.is_busy:
            self._host.pins.release(id(hosted))
            hosted.branch.close()

    def _lost(self) -> None:
        self._is_lost = True
        for number in list(self._hosted):
            self._end(number)

    def _watch(self) -> None:
        if self._hosted and not (self._has_spoken or self.frames.unfinished_bytes):
            self.frames.abort()
        elif not self._is_lost:
            self._has_spoken = False
            asyncio.get_running_loop().call_later(_SILENCE_SECONDS, self._watch)


def _require_sent(outcomes: list[Outcome]) -> None:
    """Raise if this node could offer none of some writes to its group, so that another node is tried."""
    unsent = [it for it in outcomes if isinstance(it, Refusal) and it.code is Code.NO_QUORUM]
    if len(unsent) == len(outcomes):
        raise unsent[0].problem()
