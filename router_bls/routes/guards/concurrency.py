"""A fixed number of places, shared so that no one stuck key can take them all."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Hashable
from typing import NamedTuple


class _Claim(NamedTuple):
    limit: float
    places: int
    turn: asyncio.Future[None]


class Gate:
    """A key may hold up to its own limit, and never more than two thirds of what others leave."""

    def __init__(self, places: int) -> None:
        self._places = self._free = places
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[_Claim]] = {}

    @property
    def is_quiet(self) -> bool:
        return not self._waiting and 2 * self._free > self._places

    def try_enter(self, key: Hashable, limit: float = math.inf, places: int = 1) -> bool:
        return key not in self._waiting and self._take(key, limit, places)

    async def enter(
        self, key: Hashable, patience: float, limit: float = math.inf, places: int = 1
    ) -> bool:
        """Wait up to `patience` seconds for places. Whoever gets them must `leave`."""
        if self.try_enter(key, limit, places):
            return True
        if patience <= 0:
            return False
        claim = _Claim(limit, places, asyncio.get_running_loop().create_future())
        self._waiting.setdefault(key, deque()).append(claim)
        try:
            await asyncio.wait([claim.turn], timeout=None if patience == math.inf else patience)
        except asyncio.CancelledError:
            if claim.turn.done():
                self.leave(key, places)
            raise
        finally:
            if not claim.turn.done():
                self._waiting[key].remove(claim)
                self._admit()
        return claim.turn.done()

    def leave(self, key: Hashable, places: int = 1) -> None:
        self._held[key] -= places
        if not self._held[key]:
            del self._held[key]
        self.resize(places)

    def resize(self, more: int) -> None:
        """Add free places, or take some out of use."""
        self._free += more
        self._admit()

    def _take(self, key: Hashable, limit: float, places: int) -> bool:
        if self._held[key] >= min(limit, 2 * self._free) or places > self._free:
            return False
        self._free -= places
        self._held[key] += places
        return True

    def _admit(self) -> None:
        for key in sorted(self._waiting, key=self._held.__getitem__):
            queue = self._waiting[key]
            while queue and self._take(key, queue[0].limit, queue[0].places):
                queue.popleft().turn.set_result(None)
            if not queue:
                del self._waiting[key]
