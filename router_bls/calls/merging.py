"""Send the rows of concurrent requests to a model in one call, which costs far less than many."""

import asyncio
import time
from collections.abc import Awaitable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from router_bls.calls.call import ModelCall
from router_bls.calls.concurrency import Permit
from router_bls.calls.fair_share import Models
from router_bls.calls.guards.queue import Queue
from router_bls.calls.turns import Turns, Waiter
from router_bls.protocol.background import Background, within
from router_bls.protocol.context import Context
from router_bls.protocol.errors import Late, RouterError, TimedOut
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors


@dataclass(slots=True, eq=False)
class _Member(Waiter):
    """Its `turn` gives its outputs, or None to say that it must try again alone."""

    call: ModelCall
    rows: int
    queued: float
    is_sent: bool = False


@dataclass(slots=True)
class _Batches:
    parameters: Parameters
    max_rows: int
    models: Models
    members: Turns[_Member] = field(default_factory=Turns)


class Merger:
    """Nothing waits for company: a call takes the rows that are there when it can be sent.

    If a merged call fails, each request is sent again alone, so a bad row harms no other caller.
    """

    def __init__(self, inner: Queue, consumed: tuple[str, ...]) -> None:
        self._inner = inner
        self._per_request = frozenset([*consumed, "deadline_ms", "routing_key"])
        self._queues: dict[Hashable, _Batches] = {}
        self._senders = Background()

    def send(self, call: ModelCall) -> Awaitable[Tensors]:
        return self._merge(call) if call.merge_up_to else self._inner.send(call)

    def waiting(self) -> Iterator[tuple[Models, Turns[_Member]]]:
        return ((queue.models, queue.members) for queue in self._queues.copy().values())

    async def _merge(self, call: ModelCall) -> Tensors:
        self._inner.refuse_if_pointless(call)
        request, loop = call.request, asyncio.get_running_loop()
        shared = {
            name: value
            for name, value in request.parameters.values.items()
            if name not in self._per_request and name not in call.hashed
        }
        parameters = Parameters(shared, notes=request.parameters.notes)
        if request.came_alone and not self._queues and (permit := self._inner.try_permit(call)):
            call.request = _merged([request], parameters)
            return await self._inner.send(call, permit)
        # As text, since 1, 1.0 and True are equal, and a model can tell them apart.
        key = (
            id(call.target),
            call.merge_up_to,  # which a reload may raise, past what an older queue could ever send
            call.obeys_breaker,
            request.outputs,
            request.context.via,
            request.context.hops,
            parameters.notes,
            repr(sorted(shared.items())) if shared else "",
            *((name, each.dtype, each.shape[1:]) for name, each in request.tensors.items()),
        )
        if (queue := self._queues.get(key)) is None:
            queue = self._queues[key] = _Batches(parameters, call.merge_up_to, call.claim.models)
            self._senders.start(self._send_all(key, queue))
        member = _Member(call.claim, loop.create_future(), call, request.rows, time.monotonic())
        queue.members.add(member)
        try:
            time_left = request.context.time_left()
            outputs: Tensors | None = await within(time_left, member.turn, partial(_expire, member))
        finally:
            queue.members.discard(member)
        if outputs is None:
            call.request = _merged([request], queue.parameters)
            return await self._inner.send(call)
        return outputs

    async def _send_all(self, key: Hashable, queue: _Batches) -> None:
        """It starts once the requests that came together have all joined the queue."""
        try:
            while first := queue.members.first():
                try:
                    permit = await self._permit(first)
                except RouterError as error:
                    _fail(first, error)
                    continue
                if members := _take(queue):
                    self._start(members, queue.parameters, permit)
                else:
                    permit.release()
        finally:
            del self._queues[key]
            while member := queue.members.first():  # none, unless the loop is ending
                member.turn.cancel()

    async def _permit(self, first: _Member) -> Permit:
        """The first request waits for all, for as long as it may."""
        if permit := self._inner.try_permit(first.call):
            return permit
        for_all = replace(first.call, claim=replace(first.claim, request=None))
        return await self._inner.wait_for_permit(for_all, time.monotonic() - first.queued)

    def _start(self, members: Sequence[_Member], parameters: Parameters, permit: Permit) -> None:
        first = members[0].call
        request = _merged([member.call.request for member in members], parameters)
        if len(members) == 1:
            call = replace(first, request=request)
        else:
            check = partial(_check_rows, sum(member.rows for member in members))
            call = replace(first, request=request, check=check, is_merged=True)
        flight = self._inner.start(call, permit)
        flight.outcome.add_done_callback(partial(_share_out, members))
        if first.target.url:
            answers = asyncio.gather(*(each.turn for each in members), return_exceptions=True)
            answers.add_done_callback(lambda _: flight.task.cancel())


def _take(queue: _Batches) -> list[_Member]:
    """As many as fit in one call, in their turn, less those that were cancelled or are late."""
    taken, rows = [], 0
    while (member := queue.members.first()) and rows + member.rows <= queue.max_rows:
        queue.members.serve(member)
        taken.append(member)
        member.is_sent, rows = True, rows + member.rows
    return taken


def _merged(requests: Sequence[Request], parameters: Parameters) -> Request:
    """What a model sees is the same whether or not a request found company."""
    first = requests[0]
    context = Context(
        first.context.began,
        max(r.context.due for r in requests),
        via=first.context.via,
        hops=first.context.hops,
    )
    if len(requests) == 1:
        return Request(
            first.tensors, parameters, context, received=first.received, outputs=first.outputs
        )
    tensors = {name: np.concatenate([r.tensors[name] for r in requests]) for name in first.tensors}
    return Request(tensors, parameters, context, outputs=first.outputs)


def _check_rows(rows: int, outputs: Tensors) -> None:
    if any(tensor.shape[:1] != (rows,) for tensor in outputs.values()):
        raise RouterError("its outputs are not one entry a row")


def _share_out(members: Sequence[_Member], outcome: asyncio.Future[Tensors]) -> None:
    if outcome.cancelled():
        return
    error, start = outcome.exception(), 0
    for member in members:
        rows, start = slice(start, start + member.rows), start + member.rows
        if member.turn.done():
            continue
        if error and (len(members) == 1 or isinstance(error, TimedOut)):
            member.turn.set_exception(error)
        elif error:
            member.turn.set_result(None)
        elif len(members) == 1:
            member.turn.set_result(outcome.result())
        else:
            member.turn.set_result(_own_part(member, outcome.result(), rows))


def _own_part(member: _Member, outputs: Tensors, rows: slice) -> Tensors | None:
    part = {name: tensor[rows] for name, tensor in outputs.items()}
    try:
        if member.call.check:
            member.call.check(part)
    except RouterError:
        return None
    return part


def _expire(member: _Member) -> None:
    cause = "no answer by" if member.is_sent else "still busy with other calls at"
    _fail(member, Late(f"{cause} the request's deadline"))


def _fail(member: _Member, error: RouterError) -> None:
    if not member.turn.done():
        member.turn.set_exception(error)
