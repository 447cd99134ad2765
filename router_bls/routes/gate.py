"""A fixed number of places, shared so that no one stuck key can take them all."""

import asyncio
import math
from collections import Counter, deque
from collections.abc import Hashable


class Gate:
    """A key may hold up to its own limit, and never more than two thirds of what others leave."""

    def __init__(self, places: int) -> None:
        self._places = self._free = places
        self._held: Counter[Hashable] = Counter()
        self._waiting: dict[Hashable, deque[tuple[float, asyncio.Future[None]]]] = {}

    @property
    def is_quiet(self) -> bool:
        return not self._waiting and 2 * self._free > self._places

    async def enter(self, key: Hashable, patience: float, limit: float = math.inf) -> bool:
        """Wait up to `patience` seconds for a place. Whoever gets one must `leave`."""
        if key not in self._waiting and self._take(key, limit):
            return True
        if patience <= 0:
            return False
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(key, deque()).append((limit, turn))
        try:
            await asyncio.wait([turn], timeout=None if patience == math.inf else patience)
        except asyncio.CancelledError:
            if turn.done():
                self.leave(key)
            raise
        finally:
            if not turn.done():
                self._waiting[key].remove((limit, turn))
                self._admit()
        return turn.done()

    def leave(self, key: Hashable) -> None:
        self._free += 1
        self._held[key] -= 1
        if not self._held[key]:
            del self._held[key]
        self._admit()

    def _take(self, key: Hashable, limit: float) -> bool:
        if self._held[key] >= min(limit, 2 * self._free):
            return False
        self._free -= 1
        self._held[key] += 1
        return True

    def _admit(self) -> None:
        for key in sorted(self._waiting, key=self._held.__getitem__):
            queue = self._waiting[key]
            while queue and self._take(key, queue[0][0]):
                queue.popleft()[1].set_result(None)
            if not queue:
                del self._waiting[key]
