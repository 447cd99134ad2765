"""A circuit breaker: leave a failing model alone, and probe it now and then."""

import asyncio
import time
from collections.abc import Callable
from enum import IntEnum

from router_bls.calls.call import Flight, ModelCall, Start
from router_bls.calls.concurrency import Permit
from router_bls.protocol.errors import BadInput, BreakerOpen, Busy, Late, TimedOut
from router_bls.protocol.target import BreakerSettings, Target


class State(IntEnum):
    CLOSED = 0
    PROBING = 1
    OPEN = 2


class Breaker:
    """The probe is a whole request, whatever number of calls its rows need."""

    def __init__(self, settings: BreakerSettings) -> None:
        self.state = State.CLOSED
        self._settings = settings
        self._failures = 0
        self._next_probe = 0.0
        self._probe: object = None

    def refuses(self, request: object) -> bool:
        if self.state is State.PROBING:
            return request is not self._probe
        return self.state is State.OPEN and time.monotonic() < self._next_probe

    def start(self, request: object) -> None:
        if self.state is State.OPEN:
            self.state, self._probe = State.PROBING, request

    def finish(self, request: object, *, healthy: bool | None) -> None:
        """`None` says that the call showed nothing about the model."""
        if self.state is State.CLOSED and healthy is not None:
            self._failures = 0 if healthy else self._failures + 1
            if 0 < self._settings.failures <= self._failures:
                self._open()
        elif request is self._probe:
            self._probe = None
            if healthy:
                self.state, self._failures = State.CLOSED, 0
            elif healthy is None:
                self.state = State.OPEN  # with no new cooldown: the next request probes
            else:
                self._open()

    def end_cooldown(self) -> None:
        self._next_probe = 0.0
        if self.state is State.PROBING:
            self.state, self._probe = State.OPEN, None

    def _open(self) -> None:
        self.state = State.OPEN
        self._next_probe = time.monotonic() + self._settings.cooldown_ms / 1000


class Breakers:
    """Routes that judge a model alike share a breaker, so a hasty one cannot trip it for others."""

    def __init__(self, on_open: Callable[[], None]) -> None:
        self._on_open = on_open
        self._by_model: dict[str, dict[str, Breaker]] = {}

    def of(self, target: Target) -> Breaker:
        breakers = self._by_model.setdefault(target.id, {})
        return breakers.get(target.breaker_key) or breakers.setdefault(
            target.breaker_key, Breaker(target.breaker or BreakerSettings())
        )

    def guard(self, start: Start) -> Start:
        def judged(call: ModelCall, permit: Permit) -> Flight:
            breaker, request, is_merged = self.of(call.target), call.request.context, call.is_merged
            flight = start(call, permit)
            breaker.start(request)

            def settled(error: BaseException | None) -> None:
                before = breaker.state
                breaker.finish(request, healthy=_health(error, is_merged=is_merged))
                if breaker.state is State.OPEN and before is not State.OPEN:
                    self._on_open()

            flight.on_settled.append(settled)
            return flight

        return judged

    def refuse(self, call: ModelCall, would_wait: bool) -> None:
        if not call.obeys_breaker:
            return
        breaker = self.of(call.target)
        if would_wait and breaker.state is State.OPEN:
            raise BreakerOpen("its circuit breaker is open, and its earlier calls have not ended")
        if breaker.refuses(call.request.context):
            raise BreakerOpen("its circuit breaker is open after repeated failures")

    def end_cooldowns(self, model: str) -> None:
        for breaker in self._by_model.get(model, {}).values():
            breaker.end_cooldown()

    def forget(self, model: str) -> None:
        self._by_model.pop(model, None)


def _health(error: BaseException | None, *, is_merged: bool) -> bool | None:
    """A caller's bad input or short deadline says nothing about a model, nor does a full queue."""
    if error is None:
        return True
    if is_merged and not isinstance(error, TimedOut):
        return None  # its requests are sent again alone, and those calls will tell
    return None if isinstance(error, BadInput | Late | Busy | asyncio.CancelledError) else False
