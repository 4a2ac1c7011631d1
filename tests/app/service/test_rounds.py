"""Rounds, and the eager coroutines that resume in them."""

import asyncio
from functools import partial

from app.service import eager
from app.service.eager import Handoff
from app.service.rounds import Rounds


async def total(*futures):
    return sum([await future for future in futures])


def test_a_turn_that_fails_keeps_no_write_from_being_answered(caplog):
    events = []

    async def serve():
        rounds = Rounds(partial(events.append, "begin"), partial(events.append, "end"))
        eager.run(total(outcome := Handoff()), events.append)
        rounds.take_turn(lambda: 1 / 0, False)
        rounds.take_turn(partial(outcome.settle, 7), False)
        await asyncio.sleep(0)

    asyncio.run(serve())
    assert events == ["begin", 7, "end"]
    assert "ZeroDivisionError" in caplog.text


def test_a_handoff_resumes_an_eager_coroutine_at_once_and_only_once():
    async def serve():
        answers, first, second = [], Handoff(), Handoff()
        eager.run(total(first, second), answers.append)
        first.settle(1)
        first.settle(100)
        assert answers == []
        second.settle(2)
        assert answers == [3]

    asyncio.run(serve())


def test_a_task_may_await_a_handoff_or_give_up_on_it():
    async def serve():
        kept, dropped = Handoff(), Handoff()
        patient, impatient = (asyncio.create_task(total(it)) for it in (kept, dropped))
        await asyncio.sleep(0)
        impatient.cancel()
        dropped.settle(1)
        kept.settle(2)
        assert await patient == 2
        assert dropped.cancelled()

    asyncio.run(serve())
