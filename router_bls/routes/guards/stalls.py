"""Calls that may never end: those in a process that has died, or in one that hangs."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

# Until the first try after a time-out, and after a sign of a reload. Each later wait is doubled.
_AFTER_TIMEOUT_SECONDS, _AFTER_RELOAD_SECONDS = 5, 0.25


class Held(Protocol):
    """What a call holds while it runs."""

    is_written_off: bool

    def write_off(self) -> None: ...


@dataclass(slots=True)
class _Call:
    outcome: asyncio.Future[Any]
    held: Held
    is_suspect: bool = False


class Stalls:
    """Writes such calls off, so that a model which is back gets its full share of calls again.

    Triton does not say when a hung model has been replaced. So now and then one stalled call is
    written off, which lets one new call through. If that is answered, the rest are written off too.
    """

    def __init__(self, before_retry: Callable[[str], None]) -> None:
        self._before_retry = before_retry
        self._calls: dict[str, dict[asyncio.Future[Any], _Call]] = defaultdict(dict)
        self._retries: dict[str, asyncio.TimerHandle] = {}

    def watch(
        self, model: str, call: asyncio.Future[Any], outcome: asyncio.Future[Any], held: Held
    ) -> None:
        """`outcome` is what the caller waits for, and ends before `call` if that takes too long."""
        self._calls[model][call] = _Call(outcome, held)

        def settled(_: object) -> None:
            if not call.done() and not held.is_written_off and model not in self._retries:
                self._retry_in(_AFTER_TIMEOUT_SECONDS, model)

        outcome.add_done_callback(settled)
        call.add_done_callback(lambda _: self._ended(model, call))

    def died(self, model: str, error: Exception) -> None:
        """Triton never answers some of the requests that a dead process held."""
        for call in list(self._calls[model].values()):
            if not call.outcome.done():
                call.outcome.set_exception(error)
            call.held.write_off()

    def reloaded(self, model: str) -> None:
        """A new process has started for the model, or an old one has ended."""
        self._stop_retrying(model)
        self._retry_in(_AFTER_RELOAD_SECONDS, model)

    def _ended(self, model: str, call: asyncio.Future[Any]) -> None:
        ended = self._calls[model].pop(call)
        if model in self._retries and not (
            ended.is_suspect or call.cancelled() or call.exception()
        ):
            self._stop_retrying(model)
            for other in list(self._calls[model].values()):
                if other.is_suspect:
                    other.held.write_off()

    def _retry_in(self, seconds: float, model: str) -> None:
        for call in self._calls[model].values():
            call.is_suspect = True
        loop = asyncio.get_running_loop()
        self._retries[model] = loop.call_later(seconds, self._retry, seconds, model)

    def _retry(self, waited: float, model: str) -> None:
        calls = list(self._calls[model].values())
        if not any(call.is_suspect for call in calls):
            del self._retries[model]
            return
        self._retry_in(2 * waited, model)
        self._before_retry(model)
        if oldest := next((call for call in calls if not call.held.is_written_off), None):
            oldest.held.write_off()

    def _stop_retrying(self, model: str) -> None:
        if retry := self._retries.pop(model, None):
            retry.cancel()
