"""A limit on calls in flight. Each holds a permit until it has really ended."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from router_bls.calls.fair_share import FairShare, Models
from router_bls.calls.turns import Claim, Turns, Waiter
from router_bls.protocol.background import within

_LEFT_FOR_OTHERS, _ALONE_SECONDS = 4, 1


class Permit:
    """The right to have one call in flight, held until the model has really answered."""

    def __init__(self, limit: "ConcurrencyLimit", claim: Claim) -> None:
        self._limit, self._claim = limit, claim
        self.is_written_off = False

    @property
    def can_be_spared(self) -> bool:
        """Whether a write-off would leave a third of the capacity that the limit began with."""
        return 3 * (self._limit.capacity - 1) >= self._limit.full_capacity

    def release(self, *, answered: bool = False) -> None:
        if self.is_written_off:
            self._limit.resize(1)
        else:
            self._limit.give_back(self._claim, answered=answered)

    def write_off(self) -> None:
        """Make room for other calls to its model. Its own thread stays out of use until release."""
        if not self.is_written_off:
            self.is_written_off = True
            self._limit.resize(-1)
            self._limit.give_back(self._claim, answered=False)


class ConcurrencyLimit:
    """Calls wait for their turn within a queue, and the least busy queue goes first."""

    def __init__(self, capacity: int) -> None:
        self.full_capacity = capacity
        self._share = FairShare(capacity)
        self._in_flight: Counter[tuple[Models, bool]] = Counter()
        self._waiting: dict[tuple[Models, bool], Turns[Waiter]] = {}
        self._busiest: Models = frozenset()
        self._alone_from, self._answered_at = math.inf, 0.0

    @property
    def capacity(self) -> int:
        return self._share.capacity

    @property
    def is_quiet(self) -> bool:
        return not self._waiting and 2 * self._share.free > self._share.capacity

    def try_acquire(self, claim: Claim) -> Permit | None:
        return None if claim.queue in self._waiting else self._take(claim)

    async def acquire(
        self, claim: Claim, seconds: float, turn: asyncio.Future[Permit | None] | None = None
    ) -> Permit | None:
        """None, if no permit came free in time. An exception set on `turn` ends the wait."""
        if (permit := self.try_acquire(claim)) or seconds <= 0:
            return permit
        turn = turn or asyncio.get_running_loop().create_future()
        waiting, waiter = self._waiting.setdefault(claim.queue, Turns()), Waiter(claim, turn)
        waiting.add(waiter)
        if waiting.first() is waiter:  # it may be allowed more calls than those that it has passed
            self._admit()
        try:
            return await within(seconds, turn, lambda: turn.set_result(None))
        except asyncio.CancelledError:
            if not (turn.cancelled() or turn.exception()) and (permit := turn.result()):
                permit.release()
            raise
        finally:
            if turn.cancelled() or turn.exception() or not turn.result():
                waiting.discard(waiter)
                self._admit()

    def waiting(self) -> Iterator[tuple[Models, Turns[Waiter]]]:
        return ((models, turns) for (models, _), turns in self._waiting.copy().items())

    def give_back(self, claim: Claim, *, answered: bool) -> None:
        self._in_flight[claim.queue] -= 1
        if answered and claim.models == self._busiest:
            self._answered_at = time.monotonic()
        if not self._in_flight[claim.queue]:
            del self._in_flight[claim.queue]
        self._share.give_back(claim.models, claim.weight, answered=answered)
        if self._waiting:
            self._admit()

    def resize(self, more: int) -> None:
        self._share.resize(more)
        self._admit()

    def _take(self, claim: Claim) -> Permit | None:
        if claim.weight > 1:
            claim = replace(claim, weight=self._share.clipped(claim.weight))
        if self._in_flight[claim.queue] >= claim.max_in_flight:
            return None
        if not (self._is_spare(claim) or self._share.allows(claim.models, claim.weight)):
            return None
        self._in_flight[claim.queue] += 1
        self._share.take(claim.models, claim.weight)
        return Permit(self, claim)

    def _is_spare(self, claim: Claim) -> bool:
        """A model that answers may fill its batches with most permits, while others need few."""
        if claim.models != self._busiest:
            if not self._in_flight or self._outgrows_what_is_left(claim):
                self._busiest, self._alone_from = claim.models, time.monotonic() + _ALONE_SECONDS
            return False
        is_left = self._share.free - claim.weight >= _LEFT_FOR_OTHERS
        return is_left and self._alone_from < self._answered_at

    def _outgrows_what_is_left(self, claim: Claim) -> bool:
        has_half = 2 * self._in_flight[claim.queue] >= _LEFT_FOR_OTHERS
        return not self._share.free or (has_half and claim.max_in_flight > _LEFT_FOR_OTHERS)

    def _admit(self) -> None:
        def rank(queue: tuple[Models, bool]) -> tuple[int, int]:
            first = self._waiting[queue].first()
            return first.claim.priority if first else 0, self._in_flight[queue]

        for queue in sorted(self._waiting, key=rank):
            waiting = self._waiting[queue]
            while (waiter := waiting.first()) and (permit := self._take(waiter.claim)):
                waiting.serve(waiter)
                waiter.turn.set_result(permit)
            if not waiter:
                del self._waiting[queue]
