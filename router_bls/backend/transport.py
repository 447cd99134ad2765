"""A model's way to others: BLS within its server, and gRPC beyond it."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from router_bls.backend import bls
from router_bls.backend.catalogue import Catalogue
from router_bls.protocol.context import Context
from router_bls.protocol.errors import NoSlot
from router_bls.protocol.parameters import Value
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors, as_one_row, from_one_row
from router_bls.routes.model_info import ModelInfo
from router_bls.routes.target import Target
from router_bls.triton.own_server import own_grpc

if TYPE_CHECKING:
    from router_bls.backend.loopback import Loopback
    from router_bls.backend.remote import RemoteTransport

_LONGEST_TRY_SECONDS = 1


class TritonTransport:
    def __init__(
        self,
        catalogue: Catalogue,
        onward: Callable[[Context], Context],
        consumed: tuple[str, ...] = (),
        *,
        single_row: bool = False,
    ) -> None:
        """`onward` gives the context for the next model, which never sees `consumed` parameters.

        With `single_row`, a request is one row, in a first dimension that models never see.
        """
        self._catalogue = catalogue
        self._onward = onward
        self._consumed = consumed
        self._single_row = single_row

    def describe(self, target: Target) -> ModelInfo:
        return self._remote.describe(target) if target.url else self._catalogue.info(target.model)

    async def discover(self, target: Target) -> None:
        await self._remote.discover(target)

    async def infer(self, target: Target, request: Request) -> Tensors:
        info, inputs = self.describe(target), request.tensors
        if info.inputs and not info.inputs.issuperset(inputs):
            inputs = {name: tensor for name, tensor in inputs.items() if name in info.inputs}
        if self._single_row:
            inputs = from_one_row(inputs)
        if target.url:
            outputs = await self._remote.infer(target, replace(request, tensors=inputs))
        elif request.starts_session:
            outputs = await self._start_session(target, request, inputs, info)
        else:
            outputs = await self._call_here(target, request, inputs)
        return as_one_row(outputs) if self._single_row else outputs

    @cached_property
    def _remote(self) -> "RemoteTransport":
        from router_bls.backend.remote import RemoteTransport  # most routers never need it

        return RemoteTransport(self._remote_parameters)

    @cached_property
    def _loopback(self) -> "Loopback | None":
        from router_bls.backend.loopback import Loopback

        return Loopback(port) if (port := own_grpc()) else None

    async def _call_here(self, target: Target, request: Request, inputs: Tensors) -> Tensors:
        parameters = request.parameters.passed_on(self._onward(request.context), *self._consumed)
        if request.tap and self._loopback:
            await self._loopback.stream(target, replace(request, tensors=inputs), parameters)
            return {}
        return await bls.call(target, request, inputs, parameters)

    def _remote_parameters(self, request: Request) -> Mapping[str, Value]:
        return request.parameters.sent_away(request.context, *self._consumed)

    async def _start_session(
        self, target: Target, request: Request, inputs: Tensors, info: ModelInfo
    ) -> Tensors:
        """Triton counts a wait for a slot as idle time, so a long wait is made of short tries."""
        max_wait = min(target.max_wait_ms / 1000, request.timeout_us / 1e6 or math.inf)
        give_up = min(time.monotonic() + max_wait, request.context.due)
        longest = min(_LONGEST_TRY_SECONDS, (info.idle_seconds or 1) / 10)
        while True:
            seconds = max(0.001, min(longest, give_up - time.monotonic()))
            attempt = replace(request, timeout_us=round(1e6 * seconds))
            try:
                return await self._call_here(target, attempt, inputs)
            except NoSlot:
                if time.monotonic() >= give_up:
                    raise
