"""Calls that may never end: those in a process that has died, or in one that hangs."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from router_bls.calls.call import Flight, ModelCall, Start
from router_bls.calls.concurrency import Permit
from router_bls.protocol.target import Target

# Until the first try after a time-out, and after a sign of a reload. Each later wait is doubled.
_AFTER_TIMEOUT_SECONDS, _AFTER_RELOAD_SECONDS = 5, 0.25


class ModelVersion(NamedTuple):
    """Each version has processes of its own, so its answers say nothing about another."""

    model: str
    version: int | None


@dataclass(slots=True)
class _Call:
    held: Permit
    starts: int | str | None
    """The session that it is the first chunk of."""
    is_probe: bool
    """It was sent when other calls had already stalled."""
    has_timed_out: bool = False
    is_suspect: bool = False
    predates_reload: bool = False

    def write_off(self) -> None:
        """With no sign of a reload, the calls that take its place may stall just as it has."""
        if self.predates_reload or self.held.can_be_spared:
            self.held.write_off()


class Stalls:
    """Writes such calls off, so that a model which is back gets its full share of calls again.

    Triton does not say when a hung model has been replaced. So now and then one stalled call is
    written off, which lets one new call through. If that is answered, the rest are written off too.
    """

    def __init__(self, before_retry: Callable[[str], None]) -> None:
        self._before_retry = before_retry
        self._calls: dict[ModelVersion, dict[Flight, _Call]] = defaultdict(dict)
        self._retries: dict[ModelVersion, asyncio.TimerHandle] = {}

    def guard(self, start: Start) -> Start:
        def watched(call: ModelCall, permit: Permit) -> Flight:
            flight = start(call, permit)
            served, chunk = ModelVersion(call.target.id, call.target.version), call.request.chunk
            starts = chunk.session if chunk and chunk.start else None
            sent = self._calls[served][flight] = _Call(permit, starts, served in self._retries)

            def settled(_: object) -> None:
                sent.has_timed_out = not flight.task.done()
                if sent.has_timed_out and not (permit.is_written_off or served in self._retries):
                    self._retry_in(_AFTER_TIMEOUT_SECONDS, served)

            flight.on_settled.append(settled)
            flight.on_ended.append(lambda error: self._ended(served, flight, error))
            return flight

        return watched

    async def wait_for_start(self, target: Target, session: int | str) -> None:
        """A first chunk that has been sent goes on waiting for a slot, even if nobody wants it."""
        for flight, call in list(self._calls[ModelVersion(target.id, target.version)].items()):
            if call.starts == session:
                await flight.settled()

    def died(self, model: str, error: Exception) -> None:
        """Triton never answers some of the requests that a dead process held."""
        for served in self._versions(model):
            for flight, call in list(self._calls[served].items()):
                call.held.write_off()
                flight.settle(error)

    def reloaded(self, model: str) -> None:
        """A new process has started for the model, or an old one has ended."""
        for served in self._versions(model):
            for call in self._calls[served].values():
                call.predates_reload = True
            self._stop_retrying(served)
            self._retry_in(_AFTER_RELOAD_SECONDS, served)

    def _versions(self, model: str) -> list[ModelVersion]:
        return [served for served in self._calls if served.model == model]

    def _ended(self, served: ModelVersion, flight: Flight, error: BaseException | None) -> None:
        ended = self._calls[served].pop(flight)
        if served not in self._retries or error:
            return
        # A retry or a reload makes suspects of all calls, a probe that then answers in time too.
        if not ended.is_suspect or (ended.is_probe and not ended.has_timed_out):
            self._stop_retrying(served)
            for other in list(self._calls[served].values()):
                if other.is_suspect:
                    other.write_off()

    def _retry_in(self, seconds: float, served: ModelVersion) -> None:
        for call in self._calls[served].values():
            call.is_suspect = True
        loop = asyncio.get_running_loop()
        self._retries[served] = loop.call_later(seconds, self._retry, seconds, served)

    def _retry(self, waited: float, served: ModelVersion) -> None:
        calls = list(self._calls[served].values())
        if not any(call.is_suspect for call in calls):
            del self._retries[served]
            return
        self._retry_in(2 * waited, served)
        self._before_retry(served.model)
        if oldest := next((call for call in calls if not call.held.is_written_off), None):
            oldest.write_off()

    def _stop_retrying(self, served: ModelVersion) -> None:
        if retry := self._retries.pop(served, None):
            retry.cancel()
