"""One call to one model, with its breaker, its place in the gate and its time-out."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Hashable
from typing import Protocol

from router_bls.protocol.answers import Answer, Answers, Source
from router_bls.protocol.errors import BadInput, BreakerOpen, Busy, Late, RouterError, TimedOut
from router_bls.protocol.tensors import Tensors
from router_bls.routes.background import Background
from router_bls.routes.guards.breaker import Breaker
from router_bls.routes.guards.concurrency import Gate
from router_bls.routes.job import Job
from router_bls.routes.kinds.model import Model
from router_bls.routes.meter import Meter

_MAX_SHADOWS = 4

Outcome = Tensors | RouterError


class Transport(Protocol):
    """The way to the models."""

    def max_rows(self, model: str) -> int | None:
        """The most rows that a model takes in one call, if it has a limit."""

    def lanes(self, model: str) -> int:
        """How many calls at once keep a model busy."""

    async def infer(self, target: Model, job: Job) -> Tensors:
        """Return or raise only when the call has really ended."""


class Dispatcher:
    """Holds what outlives a revision of the routes: calls in flight, breakers and counts."""

    def __init__(self, transport: Transport, places: int) -> None:
        self.transport = transport
        self.meter = Meter()
        self._gate = Gate(places)
        self._breakers: dict[Hashable, Breaker] = {}
        self._flights = Background()
        self._shadows = Background()

    def breaker(self, target: Model) -> Breaker:
        """Shared by the routes that judge a model alike: a hasty one cannot trip it for others."""
        key = target.model, target.version, target.timeout_ms, target.breaker, target.bad_input
        return self._breakers.get(key) or self._breakers.setdefault(key, Breaker(target.breaker))

    def start_shadow(self, work: Callable[[], Coroutine[None, None, None]]) -> bool:
        """Start work that nobody waits for, unless the router has better things to do."""
        if len(self._shadows) >= _MAX_SHADOWS or not self._gate.is_quiet:
            return False
        self._shadows.start(work())
        return True

    async def call(self, target: Model, job: Job) -> Answers:
        started = time.monotonic()
        ending: dict[str, str] = {"status": "cancelled"}
        try:
            outputs = await self._guarded(target, job)
            ending = {"status": "ok"}
            source = Source(job.route, job.arm, target)
            return Answers((Answer(target.model, target.version_name, job.rows, outputs, source),))
        except RouterError as error:
            ending = {"status": error.status, "error": str(error)}
            message = f"model {target.model!r} (version {target.version_name}): {error}"
            raise type(error)(message) from None
        finally:
            self._account(target, job, ending, started)

    async def _guarded(self, target: Model, job: Job) -> Tensors:
        breaker = self.breaker(target)
        _check(breaker, job)
        await self._enter(target, job)
        try:
            _check(breaker, job)  # things may have changed during the wait
        except RouterError:
            self._gate.leave(_place(target, job))
            raise
        breaker.start(job.request)
        # The call is its own task, because it goes on, and is judged, if this waiter gives up.
        verdict: asyncio.Future[Outcome] = asyncio.get_running_loop().create_future()
        self._flights.start(self._fly(target, job, breaker, verdict))
        if job.request.due < math.inf and not await job.request.wait_for(verdict):
            raise Late("no answer by the request's deadline")
        if isinstance(outcome := await verdict, RouterError):
            raise outcome
        return outcome

    async def _enter(self, target: Model, job: Job) -> None:
        if job.shadow:  # never waits, and leaves at least half of a model's places to callers
            limit = max(1, target.max_in_flight // 2)
            if not (self._gate.is_quiet and await self._gate.enter(_place(target, job), 0, limit)):
                raise Busy("no room for a shadow call")
            return
        patience, left = target.max_wait_ms / 1000, job.request.time_left()
        if not await self._gate.enter(
            _place(target, job), min(patience, left), target.max_in_flight
        ):
            if left < patience:
                raise Late("still busy with other calls at the request's deadline")
            raise Busy(f"still busy with other calls after {target.max_wait_ms:g} ms")

    async def _fly(
        self, target: Model, job: Job, breaker: Breaker, verdict: asyncio.Future[Outcome]
    ) -> None:
        settled = False

        def settle(outcome: Outcome) -> None:
            nonlocal settled
            if not settled:
                settled = True
                breaker.finish(job.request, healthy=_health(outcome))
                if not verdict.cancelled():
                    verdict.set_result(outcome)

        allowed_ms = target.timeout_ms + (target.max_wait_ms if job.request.starts_session else 0)
        overdue = TimedOut(f"no answer within {allowed_ms:g} ms")
        timer = asyncio.get_running_loop().call_later(allowed_ms / 1000, settle, overdue)
        try:
            settle(await self.transport.infer(target, job))
        except RouterError as error:
            blamed = any(text in str(error) for text in target.bad_input)
            settle(BadInput(str(error)) if blamed else error)
        finally:
            settle(RouterError("the call could not be made"))  # if nothing else has settled it
            timer.cancel()
            self._gate.leave(_place(target, job))

    def _account(self, target: Model, job: Job, ending: dict[str, str], started: float) -> None:
        seconds = time.monotonic() - started
        self.meter.called(job, target.model, target.version_name, ending["status"], seconds)
        job.report.calls.append(
            {
                "route": job.route,
                **({"arm": job.arm} if job.arm else {}),
                "model": target.model,
                "version": target.version_name,
                "rows": len(job.rows),
                **ending,
                "start_ms": round((started - job.request.began) * 1000, 1),
                "ms": round(seconds * 1000, 1),
            }
        )


def _check(breaker: Breaker, job: Job) -> None:
    if job.request.time_left() <= 0:
        raise Late("the request's deadline passed before it could be called")
    if breaker.refuses(job.request):
        raise BreakerOpen("its circuit breaker is open after repeated failures")


def _health(outcome: Outcome) -> bool | None:
    """A caller's bad input or short deadline says nothing about a model, nor does a full queue."""
    if isinstance(outcome, BadInput | Late | Busy):
        return None
    return not isinstance(outcome, RouterError)


def _place(target: Model, job: Job) -> Hashable:
    """Sessions that wait for a slot must not keep out the chunks that would free one."""
    return target.model, target.version, job.request.starts_session
