"""The base of models that wait on other models without holding up the next request."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import triton_python_backend_utils as pb_utils

from router_bls.backend import wire
from router_bls.backend.instance import Instance, call_places
from router_bls.protocol.tensors import Tensors
from router_bls.routes.background import Background
from router_bls.routes.job import Request


class Deferred(ABC):
    """`execute` returns at once, and each request is answered by a task of its own.

    The model stays non-decoupled, since a decoupled one refuses HTTP and unary gRPC.
    """

    def initialize(self, args: Mapping[str, str]) -> None:
        self.instance = Instance(args)
        self.places = call_places()
        self._threads = ThreadPoolExecutor(self.places)  # `async_exec` holds one for each call
        self._tasks = Background()
        with wire.loading():
            self.prepare()

    async def execute(self, requests: Sequence[pb_utils.InferenceRequest]) -> None:
        asyncio.get_running_loop().set_default_executor(self._threads)
        for request in requests:
            self._tasks.start(self._respond(request, request.get_response_sender()))

    @abstractmethod
    def prepare(self) -> None: ...

    @abstractmethod
    async def answer(self, request: Request, wanted: set[str]) -> Tensors:
        """`wanted` is every output when the caller named none."""

    async def _respond(
        self, request: pb_utils.InferenceRequest, sender: pb_utils.InferenceResponseSender
    ) -> None:
        try:
            outputs = await self.answer(self._ours(request), request.requested_output_names())
            response = wire.success(outputs)
        except Exception as error:  # a request with no response would hang its caller
            response = wire.failure(error)
        sender.send(response, flags=pb_utils.TRITONSERVER_RESPONSE_COMPLETE_FINAL)

    def _ours(self, request: pb_utils.InferenceRequest) -> Request:
        parameters = wire.parameters_of(request)
        key = parameters.text("routing_key") or str(request.correlation_id() or "") or None
        chunk = wire.chunk_of(request) if "sequence_batching" in self.instance.config else None
        tensors = wire.arrays(request.inputs())
        due, began = parameters.due(), parameters.began()
        return Request(tensors, parameters, request.request_id(), key, due, chunk, began)
