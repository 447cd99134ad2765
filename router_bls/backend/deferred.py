"""The base of models that wait on other models without holding up the next request."""

from __future__ import annotations

import asyncio
import gc
import json
import os
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import triton_python_backend_utils as pb_utils

from router_bls.backend import wire
from router_bls.backend.batch import Batches, Responses
from router_bls.backend.conversion import to_array
from router_bls.backend.instance import Instance
from router_bls.protocol.background import Background
from router_bls.protocol.errors import RouterError
from router_bls.protocol.request import Chunk, Request, context_of
from router_bls.protocol.tensors import Tensors
from router_bls.triton.command_line import is_tracing
from router_bls.triton.run_folder import Held

try:
    from uvloop import new_event_loop
except ModuleNotFoundError:  # it is larger than all the rest of a bundle
    from asyncio import new_event_loop  # type: ignore[assignment]

# Each question is a trip to Triton's process, so a quick request is never asked about.
_CANCEL_POLL_SECONDS, _RESTS_A_POLL = 0.1, 20
_YOUNG_OBJECTS = 10_000  # at the usual 700, the collector goes through every request in progress


class _Waiting(NamedTuple):
    sender: pb_utils.InferenceResponseSender
    since: float


@dataclass(slots=True)
class _Sender:
    """Triton cannot unload a model while a stream's sender lives, so an ended one lets go of it."""

    sender: pb_utils.InferenceResponseSender | None

    def emit(self, outputs: Tensors) -> None:
        if self.sender:
            wire.emit(self.sender, outputs)


class Deferred(ABC):
    """Each request is answered by a task of its own, for which `execute` waits at most a moment.

    Unless it streams, the model stays non-decoupled: a decoupled one refuses unary calls.
    """

    def initialize(self, args: Mapping[str, str]) -> None:
        """Called by Triton."""
        self.instance = Instance(args)
        self._has_sessions = "sequence_batching" in self.instance.config
        self._is_traced = is_tracing()
        self._loop = new_event_loop()
        self._loop_thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._tasks = Background()
        may_wait = not (self._has_sessions or self.instance.streams)
        self._batches = Batches(self._loop, may_wait=may_wait)
        self._cancellable: dict[asyncio.Task[None], _Waiting] = {}
        self._next_poll: asyncio.TimerHandle | None = None
        with wire.loading():
            self.instance.release.check_late_answers()
            self.prepare()
        self._held = Held(self.instance.model)
        if self._held.is_watched:
            self._rule_out_change_in_place()
        self._loop_thread.start()
        gc.freeze()  # or each full collection would go through every imported module
        gc.set_threshold(_YOUNG_OBJECTS)

    def execute(self, requests: Sequence[pb_utils.InferenceRequest]) -> Responses | None:
        """Called by Triton."""
        # A request's trace must not be touched once this has returned.
        traces = [_traceparent(request) if self._is_traced else None for request in requests]
        self._loop.call_soon_threadsafe(self._start, list(requests), traces)
        responses = self._batches.ended.get()
        return responses if any(responses) else None  # a task sends each that is missing

    def finalize(self) -> None:
        """Called by Triton, once every request has been answered."""
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._loop_thread.join()
        self._held.close()

    @abstractmethod
    def prepare(self) -> None:
        """Load what the model needs. Triton reports it ready only after this."""

    @abstractmethod
    async def answer(self, request: Request, wanted: frozenset[str]) -> Tensors | None:
        """`wanted` is every output when the caller named none. A caller's cancel cancels this.

        A decoupled model gives its responses to `request.emit`, and returns None.
        """

    def refused(self, chunk: Chunk, error: RouterError) -> None:  # noqa: B027
        """A session's chunk could not be read, so `answer` never saw it."""

    def on_loop(self, work: Callable[[], object]) -> None:
        """Have the event loop do some work, from another thread."""
        self._loop.call_soon_threadsafe(work)

    def _rule_out_change_in_place(self) -> None:
        """Have the next load replace every instance, as it does when the files have changed.

        For a new count alone, Triton would end an instance that still holds requests, and crash.
        A lone instance with sessions is spared, since a needless reload would end them.
        """
        groups = self.instance.config["instance_group"]
        if not self._has_sessions or sum(group["count"] for group in groups) > 1:
            with suppress(OSError):  # read-only, for which `serve` has another way
                os.utime(self.instance.version_folder)

    def _start(self, requests: list[pb_utils.InferenceRequest], traces: list[str | None]) -> None:
        batch: Responses = [None] * len(requests)
        for index, (request, trace) in enumerate(zip(requests, traces, strict=True)):
            self._tasks.start(self._respond(request, trace, batch, index))
        self._batches.begin(batch, len(self._tasks))

    async def _respond(
        self, theirs: pb_utils.InferenceRequest, trace: str | None, batch: Responses, index: int
    ) -> None:
        task, sender = asyncio.current_task(), theirs.get_response_sender()
        stream = _Sender(sender) if self.instance.streams else None
        assert task is not None
        outcome: Tensors | Exception | None
        is_from_outside = False
        try:
            request = self._read(theirs, trace)
            # One of our own models sees for itself that this process has died.
            is_from_outside = request.parameters.context is None
            self._held.add(is_from_outside)
            request.came_alone = len(batch) == 1
            if stream:
                request.emit = stream.emit
            if not request.chunk:  # to drop a chunk would leave a gap in its session
                self._watch_for_cancel(task, sender)
            outcome = await self.answer(request, frozenset(theirs.requested_output_names()))
        except asyncio.CancelledError:
            outcome = RouterError("the caller cancelled the request")
        except Exception as error:  # a request with no response would hang its caller
            outcome = error
        self._cancellable.pop(task, None)  # a sender must not be used after its last response
        response = wire.response_for(outcome)
        # One that Triton failed to return would fail the whole batch.
        if self._batches.is_open(batch) and wire.is_small(outcome):
            batch[index] = response
        else:
            wire.send_last(sender, response)
        if self._batches.is_open(batch):
            self._batches.count_answer()
        self._held.add(-is_from_outside)
        if stream:
            stream.sender = None
        del outcome  # an error refers to this frame, and so to the sender

    def _read(self, theirs: pb_utils.InferenceRequest, trace: str | None) -> Request:
        chunk = wire.chunk_of(theirs) if self._has_sessions else None
        try:
            parameters = wire.parameters_of(theirs)
            context = context_of(parameters, theirs.correlation_id(), trace)
            received = {each.name(): (to_array(each), each) for each in theirs.inputs()}
        except RouterError as error:
            if chunk:
                self.refused(chunk, error)
            raise
        tensors = {name: array for name, (array, _) in received.items()}
        return Request(
            tensors, parameters, context, theirs.request_id(), chunk, theirs.timeout(), received
        )

    def _watch_for_cancel(
        self, task: asyncio.Task[None], sender: pb_utils.InferenceResponseSender
    ) -> None:
        self._cancellable[task] = _Waiting(sender, time.monotonic())
        if self._next_poll is None:
            self._next_poll = task.get_loop().call_later(_CANCEL_POLL_SECONDS, self._poll_cancels)

    def _poll_cancels(self) -> None:
        """One at a time and with rests, since the loop stands still until Triton has replied."""
        began, self._next_poll = time.monotonic(), None
        for task, (sender, since) in self._cancellable.items():
            if (wait := since + _CANCEL_POLL_SECONDS - began) <= 0:
                del self._cancellable[task]
                if sender.is_cancelled():
                    task.cancel()
                else:  # to the back of the line
                    self._cancellable[task] = _Waiting(sender, began)
                wait = min(_RESTS_A_POLL * (time.monotonic() - began), _CANCEL_POLL_SECONDS)
            self._next_poll = self._loop.call_later(wait, self._poll_cancels)
            return


def _traceparent(request: pb_utils.InferenceRequest) -> str | None:
    headers = request.trace().get_context()
    return json.loads(headers).get("traceparent") if headers else None
