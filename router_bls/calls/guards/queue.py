"""A call waits for a permit, and then for its answer, but never past the request's deadline."""

import asyncio
import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from router_bls.calls.call import Flight, ModelCall, Start
from router_bls.calls.concurrency import ConcurrencyLimit, Permit
from router_bls.calls.fair_share import Models
from router_bls.calls.turns import Turns, Waiter
from router_bls.protocol.background import within
from router_bls.protocol.errors import Busy, Late, RouterError
from router_bls.protocol.tensors import Tensors

_MAX_REMOTE_CALLS = 1024  # these hold no thread
_RECENT_CALLS, _RECENT_SECONDS = 16, 10


class Queue:
    def __init__(
        self, start: Start, limit: ConcurrencyLimit, refuse: Callable[[ModelCall, bool], None]
    ) -> None:
        """`refuse` raises for a call that is not to be made. It is told if that would wait."""
        self.start, self._refuse = start, refuse
        self._local, self._remote = limit, ConcurrencyLimit(_MAX_REMOTE_CALLS)
        self._turns: dict[asyncio.Future[Permit | None], ModelCall] = {}
        self._recent: dict[Models, deque[tuple[float, float]]] = defaultdict(
            lambda: deque(maxlen=_RECENT_CALLS)
        )
        """For calls that had to wait: when each was answered, and how long after it was sent."""

    async def send(self, call: ModelCall, permit: Permit | None = None) -> Tensors:
        """Cancelling this drops a call that has not been sent. A sent one may go on."""
        permit, sent = permit or self.try_permit(call), 0.0
        if permit is None:
            permit, sent = await self.wait_for_permit(call), time.monotonic()
        flight, time_left = self.start(call, permit), call.request.context.time_left()
        try:
            outputs = await within(time_left, flight.outcome, lambda: _give_up(flight))
        finally:
            if call.target.url:
                flight.task.cancel()
        if sent:
            self._recent[call.claim.models].append((now := time.monotonic(), now - sent))
        return outputs

    def waiting(self) -> Iterator[tuple[Models, Turns[Waiter]]]:
        yield from self._local.waiting()
        yield from self._remote.waiting()

    def try_permit(self, call: ModelCall) -> Permit | None:
        self.refuse_if_pointless(call)
        return self._limit_for(call).try_acquire(call.claim)

    async def wait_for_permit(self, call: ModelCall, waited: float = 0) -> Permit:
        self._refuse(call, True)
        if not call.may_wait:
            raise Busy("it is busy with other calls")
        max_wait = min(call.target.max_wait_ms / 1000, call.request.timeout_us / 1e6 or math.inf)
        time_left = call.request.context.time_left()
        seconds = min(max_wait - waited, time_left)
        self._turns[turn := asyncio.get_running_loop().create_future()] = call
        try:
            permit = await self._limit_for(call).acquire(call.claim, seconds, turn)
        finally:
            del self._turns[turn]
        if permit is None and seconds == time_left:
            raise Late("still busy with other calls at the request's deadline")
        if permit is None:
            raise Busy(f"still busy with other calls after {1000 * max_wait:g} ms")
        try:
            self.refuse_if_pointless(call)  # things may have changed during the wait
            self._refuse_if_too_slow(call)
        except RouterError:
            permit.release()
            raise
        return permit

    def review(self) -> None:
        """Fail the calls that wait, if they would now be refused."""
        for turn, call in self._turns.items():
            try:
                self._refuse(call, True)
            except RouterError as error:
                if not turn.done():
                    turn.set_exception(error)

    def refuse_if_pointless(self, call: ModelCall) -> None:
        if call.request.context.time_left() <= 0:
            raise Late("the request's deadline passed before it could be called")
        self._refuse(call, False)

    def _refuse_if_too_slow(self, call: ModelCall) -> None:
        """A busy model's time is better spent on a request that can use the answer."""
        recent, now = self._recent[call.claim.models], time.monotonic()
        if len(recent) == _RECENT_CALLS and recent[0][0] > now - _RECENT_SECONDS:
            quickest = min(seconds for _, seconds in recent)
            if now + quickest > call.request.context.due:
                raise Late(
                    f"it is busy, and its calls take at least {1000 * quickest:.0f} ms, "
                    "which would pass the request's deadline"
                )

    def _limit_for(self, call: ModelCall) -> ConcurrencyLimit:
        return self._remote if call.target.url else self._local


def _give_up(flight: Flight) -> None:
    """The call has not settled: its guards still want to know how it goes."""
    flight.outcome.set_exception(Late("no answer by the request's deadline"))
