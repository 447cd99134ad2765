"""One call to one model, through the guards. This is the one place where they are put together."""

import asyncio
from collections.abc import Callable, Hashable

from router_bls.protocol.errors import (
    BadInput,
    BreakerOpen,
    Busy,
    Late,
    RouterError,
    TimedOut,
    Unavailable,
)
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors
from router_bls.routes.guards.breaker import Breaker, State
from router_bls.routes.guards.concurrency import Claim, ConcurrencyLimit, Permit
from router_bls.routes.guards.stalls import Stalls
from router_bls.routes.guards.timeout import with_timeout
from router_bls.routes.target import BreakerSettings, Target
from router_bls.routes.transport import Transport

Check = Callable[[Tensors], None]
"""Raises a `RouterError` for an answer that must not be used."""

_DEFAULT_BREAKER = BreakerSettings()


class Dispatcher:
    """Holds what outlives a revision of the routes: the calls in flight, and the breakers."""

    def __init__(self, transport: Transport, max_calls: int) -> None:
        self.transport = transport
        self.limit = ConcurrencyLimit(max_calls)
        self._breakers: dict[str, dict[Hashable, Breaker]] = {}
        self._stalls = Stalls(before_retry=self._end_cooldowns)

    async def send(
        self,
        target: Target,
        request: Request,
        claim: Claim,
        check: Check | None = None,
        *,
        may_wait: bool = True,
        obeys_breaker: bool = True,
    ) -> Tensors:
        """Cancelling this drops a call that has not been sent. A sent one goes on."""
        breaker = self.breaker(target)
        permit = await self._permit(
            target, request, claim, breaker if obeys_breaker else None, may_wait=may_wait
        )
        allowed_ms = target.timeout_ms + (target.max_wait_ms if request.starts_session else 0)

        call = asyncio.create_task(self._call(target, request, permit, check))
        outcome = with_timeout(
            call, allowed_ms / 1000, lambda: TimedOut(f"no answer within {allowed_ms:g} ms")
        )
        self._stalls.watch(target.model, call, outcome, permit)
        breaker.watch(request.context, outcome)
        return await with_timeout(
            outcome,
            request.context.time_left(),
            lambda: Late("no answer by the request's deadline"),
        )

    def breaker(self, target: Target) -> Breaker:
        """Shared by the routes that judge a model alike: a hasty one cannot trip it for others."""
        settings = target.breaker or _DEFAULT_BREAKER
        breakers = self._breakers.setdefault(target.model, {})
        key = (
            target.version,
            target.timeout_ms,
            settings.failures,
            settings.cooldown_ms,
            target.bad_input,
        )
        return breakers.get(key) or breakers.setdefault(key, Breaker(settings))

    def died(self, model: str, process: str) -> None:
        """Fail the calls to `model`, which needed a process of the model `process`."""
        self._stalls.died(model, Unavailable(f"the process of {process!r} died"))

    def reloaded(self, model: str) -> None:
        """What the old processes did says nothing about the new ones."""
        self._breakers.pop(model, None)
        self._stalls.reloaded(model)

    async def _permit(
        self,
        target: Target,
        request: Request,
        claim: Claim,
        breaker: Breaker | None,
        *,
        may_wait: bool,
    ) -> Permit:
        _refuse_if_pointless(request, breaker)
        if permit := self.limit.try_acquire(claim):
            return permit
        if breaker and breaker.state is State.OPEN:
            raise BreakerOpen("its circuit breaker is open, and its earlier calls have not ended")
        max_wait, time_left = target.max_wait_ms / 1000, request.context.time_left()
        if not may_wait:
            raise Busy("it is busy with other calls")
        if not (permit := await self.limit.acquire(claim, min(max_wait, time_left))):
            if time_left < max_wait:
                raise Late("still busy with other calls at the request's deadline")
            raise Busy(f"still busy with other calls after {target.max_wait_ms:g} ms")
        try:
            _refuse_if_pointless(request, breaker)  # things may have changed during the wait
        except RouterError:
            permit.release()
            raise
        return permit

    async def _call(
        self, target: Target, request: Request, permit: Permit, check: Check | None
    ) -> Tensors:
        answered = False
        try:
            outputs = await self.transport.infer(target, request)
            answered = True
        except RouterError as error:
            if any(text in str(error) for text in target.bad_input):
                raise BadInput(str(error)) from None
            raise
        finally:
            permit.release(answered=answered)
        if check:
            check(outputs)
        return outputs

    def _end_cooldowns(self, model: str) -> None:
        for breaker in self._breakers.get(model, {}).values():
            breaker.end_cooldown()


def _refuse_if_pointless(request: Request, breaker: Breaker | None) -> None:
    if request.context.time_left() <= 0:
        raise Late("the request's deadline passed before it could be called")
    if breaker and breaker.refuses(request.context):
        raise BreakerOpen("its circuit breaker is open after repeated failures")
