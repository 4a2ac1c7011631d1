"""This module runs a coroutine without an asyncio task.

Most requests never wait, and a write waits just once. Creating a task would cost each of them more
than its own work does.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class Handoff(asyncio.Future[T]):
    """A future whose eager coroutine resumes within `settle`, and not in a later pass of the loop.

    Only `settle` resumes that coroutine, so nothing else may complete or cancel the future while the
    coroutine waits. A task awaits it like any other future.
    """

    resume: Callable[[], None] | None = None

    def settle(self, result: T) -> None:
        """Set the result, unless the future is done or cancelled."""
        if not self.done():
            self.set_result(result)
            try:
                if resume := self.resume:
                    self.resume = None
                    resume()
            except Exception as error:
                context = {"message": "A coroutine failed as it resumed.", "exception": error}
                self.get_loop().call_exception_handler(context)


def run(coroutine: Coroutine[Any, Any, T], done: Callable[[T], None], _: object = None) -> None:
    """Run a coroutine now, resume it whenever its wait ends, and pass its result to `done`.

    The coroutine has no current task, so it cannot use `asyncio.timeout` or a `TaskGroup`.
    """
    try:
        awaited = coroutine.send(None)
    except StopIteration as stop:
        result = stop.value
    else:
        if awaited is None:  # The coroutine awaited `asyncio.sleep(0)`.
            asyncio.get_running_loop().call_soon(run, coroutine, done)
        else:
            # A task clears this flag on each future that it waits for, so this function must too.
            awaited._asyncio_future_blocking = False
            if type(awaited) is Handoff:
                awaited.resume = partial(run, coroutine, done)
            else:
                awaited.add_done_callback(partial(run, coroutine, done))
        return
    done(result)
