"""Tasks that go on while nobody waits for them, and waits that end in time."""

import asyncio
import math
from collections.abc import Callable, Coroutine
from typing import TypeVar

Result = TypeVar("Result")


class Background:
    """Holds them until they end, since the event loop holds tasks only weakly."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._tasks)

    def start(self, work: Coroutine[None, None, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)


async def within(
    seconds: float, future: asyncio.Future[Result], expire: Callable[[], object]
) -> Result:
    """The future's outcome. If it has none after `seconds`, `expire` is to give it one."""
    if seconds == math.inf:
        return await future
    timer = future.get_loop().call_later(seconds, lambda: future.done() or expire())
    try:
        return await future
    finally:
        timer.cancel()
