"""A call to a model, and the shapes of the things that carry it."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Protocol

from router_bls.calls.concurrency import Permit
from router_bls.calls.model_info import ModelInfo
from router_bls.calls.turns import Claim
from router_bls.protocol.request import Request
from router_bls.protocol.target import Target
from router_bls.protocol.tensors import Tensors

Listener = Callable[[BaseException | None], object]


@dataclass(slots=True)
class ModelCall:
    """A call that is to be made, and how the guards are to treat it."""

    target: Target
    request: Request
    claim: Claim
    check: Callable[[Tensors], None] | None = None
    """Raises a `RouterError` for an answer that must not be used."""
    may_wait: bool = True
    obeys_breaker: bool = True
    merge_up_to: int = 0
    """How many rows it may come to together with other requests. Zero: it goes alone."""
    hashed: frozenset[str] = frozenset()
    """The parameters that splits have used as keys. A merged call has none of them."""
    is_merged: bool = False
    """It holds the rows of several requests, so an error may be one caller's fault."""


class Flight:
    """A call that has been sent.

    It settles by its answer, a time-out or a death. It ends when the model is done, which may be
    later, since Triton has no way to cancel a call within the server. Guards listen for both
    directly, since each further future would cost a request another turn of the event loop.
    """

    def __init__(self, work: Coroutine[None, None, Tensors]) -> None:
        self.task = asyncio.create_task(work)
        self.task.add_done_callback(self._end)
        self.outcome: asyncio.Future[Tensors] = self.task.get_loop().create_future()
        """What the caller waits for. To cancel it leaves the call running."""
        self.on_settled: list[Listener] = []
        self.on_ended: list[Listener] = []
        self.is_settled = False

    def settle(self, error: BaseException | None) -> None:
        """Only the first time counts. With no error, the task has the answer."""
        if self.is_settled:
            return
        self.is_settled = True
        _tell(self.on_settled, error)
        if isinstance(error, asyncio.CancelledError) or self.outcome.done():
            self.outcome.cancel()
        elif error:
            self.outcome.set_exception(error)
        else:
            self.outcome.set_result(self.task.result())

    async def settled(self) -> None:
        if not self.is_settled:
            event = asyncio.Event()
            self.on_settled.append(lambda _: event.set())
            await event.wait()

    def _end(self, task: asyncio.Task[Tensors]) -> None:
        error = asyncio.CancelledError() if task.cancelled() else task.exception()
        _tell(self.on_ended, error)
        self.settle(error)


def _tell(listeners: list[Listener], error: BaseException | None) -> None:
    while listeners:  # which refer to the flight, and would keep its answer in memory
        listeners.pop(0)(error)


Infer = Callable[[Target, Request], Coroutine[None, None, Tensors]]
Start = Callable[[ModelCall, Permit], Flight]


class Transport(Protocol):
    """How calls reach models. Triton provides one, and tests another."""

    def describe(self, target: Target) -> ModelInfo:
        """What is known now. It never waits."""

    async def discover(self, target: Target) -> None:
        """Wait, briefly, for what `describe` does not know yet of a model on another server."""

    async def infer(self, target: Target, request: Request) -> Tensors:
        """Return, or raise a `RouterError`, only when the call has really ended.

        If the request has a stream, the responses go there, and this returns no tensors.
        """
