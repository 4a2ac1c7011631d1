"""The branches of one read or transaction. The engine's code waits here while other groups answer."""

import asyncio
from functools import partial
from itertools import count
from time import monotonic
from typing import Any

from app.service.groups import parcels
from app.service.groups.host import Host
from app.service.groups.peers import PeerLink, unreachable
from app.service.scheduler import wait
from schemas.errors import Problem
from storage import budget
from storage.shards.branch import Branch, Opening, Question

#: A branch gets this much longer than its coordinator, so that the coordinator times out first.
_GRACE_SECONDS = 0.1

_numbers = count(1)


class LinkedBranches:
    def __init__(self, host: Host, opening: Opening) -> None:
        self._host, self._opening = host, opening
        self._number = next(_numbers)
        self._links: dict[str, PeerLink] = {}
        self._own: asyncio.Task[Branch] | None = None
        self._is_closed = False

    @property
    def opened(self) -> list[str]:
        return [*self._links, *([self._host.own] if self._own else [])]

    def own(self) -> Branch:
        self._own = self._own or asyncio.create_task(self._host.open(self._opening))
        return wait(self._own)

    def ask(self, questions: dict[str, Question]) -> dict[str, Any]:
        """Every group is waited for, even if one fails, so that none is ever asked two things at once."""
        own, seconds = self._host.own, budget.current().deadline - monotonic() + _GRACE_SECONDS
        asked = {
            group: asyncio.create_task(self._ask(group, question, seconds))
            for group, question in questions.items()
            if group != own
        }
        answers = dict.fromkeys(questions)
        if own in questions:
            plans = budget.current().profile.plans
            noted = len(plans)
            try:
                answers[own] = self.own().answer(questions[own])
            except Problem as problem:
                answers[own] = problem
            del plans[noted:]  # The coordinator notes one plan for all the groups.
        answers |= {group: wait(task) for group, task in asked.items()}
        for answer in answers.values():
            if isinstance(answer, Problem):
                raise answer
        return answers

    def close(self) -> None:
        self._is_closed = True
        if own := self._own:
            self._own = None
            own.add_done_callback(_close)
        for group in list(self._links):
            self._leave(group)

    async def _ask(self, group: str, question: Question, seconds: float) -> Any:
        link, peers = self._links.get(group), self._host.peers
        try:
            if link:
                return await peers.ask(link, parcels.pack(("ask", self._number, question, seconds)))
            chosen = partial(self._choose, group)
            return await peers.call(
                group, "open", self._number, self._opening, question, seconds, chosen=chosen
            )
        except Problem as problem:
            return unreachable(group) if link and link.is_lost else problem
        finally:
            if self._is_closed:
                self._leave(group)

    def _choose(self, group: str, link: PeerLink) -> None:
        self._leave(group)
        self._links[group] = link
        link.branches += 1

    def _leave(self, group: str) -> None:
        if link := self._links.pop(group, None):
            link.branches -= 1
            link.tell(parcels.pack(("close", self._number)))


def _close(opening: "asyncio.Task[Branch]") -> None:
    if not (opening.cancelled() or opening.exception()):
        opening.result().close()
