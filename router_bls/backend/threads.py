"""Threads for the calls of Triton's Python API that block."""

import asyncio
import threading
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any, TypeVar

Result = TypeVar("Result")


class Threads:
    """As `run_in_executor`, with less of the work that a small request would notice.

    There is no limit here, since the dispatcher has one. They are daemons, so that a call which
    never ends cannot keep the process alive.
    """

    def __init__(self) -> None:
        self._work: SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]] = SimpleQueue()
        self._idle = 0  # only the event loop touches this

    def run(self, blocking: Callable[[], Result]) -> asyncio.Future[Result]:
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        if self._idle:
            self._idle -= 1
        else:
            threading.Thread(target=self._serve, daemon=True).start()
        self._work.put((blocking, future))
        return future

    def _serve(self) -> None:
        while True:
            self._run_one(*self._work.get())

    def _run_one(self, blocking: Callable[[], Any], future: asyncio.Future[Any]) -> None:
        try:
            settle, outcome = future.set_result, blocking()
        except Exception as error:
            settle, outcome = future.set_exception, error
        future.get_loop().call_soon_threadsafe(self._finish, future, settle, outcome)

    def _finish(
        self, future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: object
    ) -> None:
        self._idle += 1
        if not future.cancelled():
            settle(outcome)
