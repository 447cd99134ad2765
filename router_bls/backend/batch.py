"""A response that `execute` returns costs less than one that is sent after it.

So `execute` waits a moment for its requests. No new request starts meanwhile, so the wait ends once
the event loop has nothing to do, and is left out if waits have lately been in vain.
"""

import asyncio
import time
from queue import SimpleQueue
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import triton_python_backend_utils as pb_utils

Responses = list["pb_utils.InferenceResponse | None"]

_WAIT_SECONDS, _WAIT_SECONDS_A_REQUEST, _LONGEST_WAIT_SECONDS = 0.002, 0.002, 0.12
_LOOK_SECONDS, _IDLE_SHARE = 0.008, 0.03
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.005, 1.0


class Batches:
    """Only `ended` is for `execute`'s thread. The rest is for the event loop's."""

    def __init__(self, loop: asyncio.AbstractEventLoop, *, may_wait: bool) -> None:
        self.ended: SimpleQueue[Responses] = SimpleQueue()
        self._loop, self._may_wait = loop, may_wait
        self._open: Responses | None = None
        self._unanswered = 0
        self._timer: asyncio.TimerHandle | None = None
        self._pause, self._paused_until = _SHORTEST_PAUSE_SECONDS, 0.0

    def begin(self, responses: Responses, in_progress: int) -> None:
        """The batch's tasks have been started. They share the loop with all in progress."""
        if self._may_wait and self._loop.time() >= self._paused_until:
            self._open, self._unanswered = responses, len(responses)
            seconds = _WAIT_SECONDS + _WAIT_SECONDS_A_REQUEST * in_progress
            self._wait(min(seconds, _LONGEST_WAIT_SECONDS))
        else:  # while the loop is busy requests gather in Triton, and one batch costs less
            self._loop.call_soon(self.ended.put, responses)

    def is_open(self, responses: Responses) -> bool:
        return responses is self._open

    def count_answer(self) -> None:
        """One of the open batch's requests has been answered."""
        self._unanswered -= 1
        if not self._unanswered and self._timer:
            self._timer.cancel()
            self._end(max(0.7 * self._pause, _SHORTEST_PAUSE_SECONDS))

    def _wait(self, seconds: float) -> None:
        step, until = min(seconds, _LOOK_SECONDS), self._loop.time() + seconds
        self._timer = self._loop.call_later(step, self._look, until, time.thread_time())

    def _look(self, until: float, worked: float) -> None:
        now, is_idle = self._loop.time(), time.thread_time() - worked < _IDLE_SHARE * _LOOK_SECONDS
        if now < until and not is_idle:
            self._wait(until - now)
        else:
            self._paused_until = now + self._pause
            self._end(min(4 * self._pause, _LONGEST_PAUSE_SECONDS))

    def _end(self, next_pause: float) -> None:
        assert self._open is not None
        self.ended.put(self._open)
        self._open, self._pause = None, next_pause
