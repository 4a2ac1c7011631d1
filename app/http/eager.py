"""Running a coroutine without a task.

Most direct requests never wait, and a write waits just once. A task would cost each of them more
than its own work does.
"""

import asyncio
from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


def run(coroutine: Coroutine[Any, Any, T], done: Callable[[T], None], _: object = None) -> None:
    """Run a coroutine now, and again whenever its wait ends. Then give its result to `done`.

    The coroutine has no current task, so it cannot use `asyncio.timeout` or a `TaskGroup`.
    """
    try:
        awaited = coroutine.send(None)
    except StopIteration as stop:
        result = stop.value
    else:
        if awaited is None:  # It was `asyncio.sleep(0)`.
            asyncio.get_running_loop().call_soon(run, coroutine, done)
        else:
            awaited._asyncio_future_blocking = False  # A task does this on taking a future over.
            awaited.add_done_callback(partial(run, coroutine, done))
        return
    done(result)
