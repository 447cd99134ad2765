"""The way to a server's other models: BLS calls, shaped by those models' configs."""

import time
from collections.abc import Callable, Mapping

from router_bls.backend import wire
from router_bls.backend.catalogue import Catalogue
from router_bls.protocol.errors import NoSlot
from router_bls.protocol.parameters import Value
from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors, as_one_row, from_one_row
from router_bls.routes.target import Target
from router_bls.routes.transport import ModelInfo

_LONGEST_TRY_SECONDS = 1


class BlsTransport:
    def __init__(
        self,
        catalogue: Catalogue,
        parameters_for: Callable[[Request], Mapping[str, Value]],
        *,
        single_row: bool = False,
    ) -> None:
        """With `single_row`, a request is one row, in a first dimension that models never see."""
        self._catalogue = catalogue
        self._parameters_for = parameters_for
        self._single_row = single_row

    def describe(self, target: Target) -> ModelInfo:
        return self._catalogue.info(target.model)

    async def infer(self, target: Target, request: Request) -> Tensors:
        if request.starts_session:
            return await self._start_session(target, request)
        return await self._call(target, request)

    async def _start_session(self, target: Target, request: Request) -> Tensors:
        """Triton counts a wait for a slot as idle time, so a long wait is made of short tries."""
        give_up = min(time.monotonic() + target.max_wait_ms / 1000, request.context.due)
        longest = min(_LONGEST_TRY_SECONDS, (self.describe(target).idle_seconds or 1) / 10)
        while True:
            seconds = max(0.001, min(longest, give_up - time.monotonic()))
            try:
                return await self._call(target, request, seconds)
            except NoSlot:
                if time.monotonic() >= give_up:
                    raise

    async def _call(self, target: Target, request: Request, backlog_seconds: float = 0) -> Tensors:
        info, inputs = self.describe(target), request.tensors
        if info.inputs:
            inputs = {name: tensor for name, tensor in inputs.items() if name in info.inputs}
        outputs = await wire.call(
            target.model,
            from_one_row(inputs) if self._single_row else inputs,
            target.outputs or info.outputs,
            self._parameters_for(request),
            request_id=request.id,
            version=target.version,
            chunk=request.chunk,
            backlog_seconds=backlog_seconds,
        )
        return as_one_row(outputs) if self._single_row else outputs
