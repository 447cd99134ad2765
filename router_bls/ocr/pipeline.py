"""A front model's calls to the pipeline behind it."""

import asyncio
import math
import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from router_bls.backend import wire
from router_bls.protocol.errors import Busy, Late, Unavailable
from router_bls.protocol.parameters import BEGAN
from router_bls.protocol.tensors import Tensors
from router_bls.routes.guards.concurrency import Gate
from router_bls.routes.job import Request
from router_bls.triton.workers import Worker, Workers, is_uncollected

_MAX_WAIT_SECONDS = 60
# The router's deadline is earlier than the caller's, so that its answer has time to get out.
_RESERVE_SHARE, _MAX_RESERVE_SECONDS = 0.1, 0.1
_LARGE = 0.1


@dataclass(frozen=True)
class _Seat:
    key: Hashable
    places: int
    lost: asyncio.Future[str]


class Calls:
    """Each call waits for room, and ends at its deadline or when a stage's process dies."""

    def __init__(self, places: int, stages: Collection[str]) -> None:
        self._places, self._gate = places, Gate(places)
        self._stages, self._workers = stages, Workers(os.getppid())
        self._alive: set[Worker] = set()
        self._gone: set[Worker] = set()
        self._seats: dict[asyncio.Task[Tensors], _Seat] = {}
        self._stranded: set[asyncio.Task[Tensors]] = set()
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(
        self, model: str, request: Request, outputs: Sequence[str], chosen: str, share: float
    ) -> Tensors:
        """`share` is how much of the room it takes, up to a half. Large calls queue apart."""
        self._loop = asyncio.get_running_loop()
        places = max(1, math.floor(min(share, 0.5) * self._places))
        seat = _Seat((chosen, share > _LARGE), places, self._loop.create_future())
        patience = min(_MAX_WAIT_SECONDS, request.time_left())
        if not await self._gate.enter(seat.key, patience, places=places):
            kind = Late if request.time_left() <= 0 else Busy
            raise kind(f"too many pages are already waiting for {chosen}")
        flight = asyncio.create_task(_send(model, request, outputs))
        self._seats[flight] = seat
        flight.add_done_callback(self._land)
        timeout = None if request.due == math.inf else request.time_left()
        endings: list[asyncio.Future[Any]] = [flight, seat.lost]
        await asyncio.wait(endings, timeout=timeout, return_when="FIRST_COMPLETED")
        if flight.done():
            return flight.result()
        if seat.lost.done():
            raise Unavailable(f"the process of {seat.lost.result()!r} died")
        raise Late(
            f"the request's deadline passed in {model!r}, preprocessing included, "
            f"before {chosen} had answered"
        )

    def watch(self) -> None:
        """Look for deaths, from another thread. Triton never answers a request that one held."""
        alive = {worker for worker in self._workers.alive() if worker.model in self._stages}
        running = {worker.model for worker in alive}
        for worker in self._gone:
            if self._loop and (is_uncollected(worker) or worker.model not in running):
                self._loop.call_soon_threadsafe(self._strand, worker.model)
        self._alive, self._gone = alive, self._alive - alive

    def _strand(self, model: str) -> None:
        """A call that never ends keeps its thread, so one place goes out of use with it."""
        seats, self._seats = self._seats, {}
        self._stranded.update(seats)
        self._gate.resize(-len(seats))
        for seat in seats.values():
            seat.lost.set_result(model)
            self._gate.leave(seat.key, seat.places)

    def _land(self, flight: asyncio.Task[Tensors]) -> None:
        flight.exception()  # marks it as seen, for when its caller has left
        if seat := self._seats.pop(flight, None):
            self._gate.leave(seat.key, seat.places)
        else:
            self._stranded.discard(flight)
            self._gate.resize(1)


async def _send(model: str, request: Request, outputs: Sequence[str]) -> Tensors:
    reserve = min(_RESERVE_SHARE * request.time_left(), _MAX_RESERVE_SECONDS)
    parameters = request.parameters.passed_on(request.due - reserve)
    parameters[BEGAN] = str(round(request.began * 1e9))
    if request.key:
        parameters["routing_key"] = request.key
    return await wire.call(model, request.tensors, outputs, parameters, request_id=request.id)
