"""One call to another model in the same server."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from functools import partial
from typing import cast

import triton_python_backend_utils as pb_utils

from router_bls.backend import wire
from router_bls.backend.conversion import to_tensor
from router_bls.backend.threads import Threads
from router_bls.protocol.errors import from_message
from router_bls.protocol.parameters import Value
from router_bls.protocol.request import Request
from router_bls.protocol.streams import Tap
from router_bls.protocol.tensors import Array, Tensors
from router_bls.routes.target import Target

_threads = Threads()
_CLEAN_UP_SECONDS = 1


async def call(
    target: Target, request: Request, inputs: Tensors, parameters: Mapping[str, Value]
) -> Tensors:
    chunk, flags = request.chunk, 0
    if chunk and chunk.start:
        flags |= pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START
    if chunk and chunk.end:
        flags |= pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END
    try:
        theirs = pb_utils.InferenceRequest(
            model_name=target.model,
            model_version=-1 if target.version is None else target.version,
            inputs=[_tensor(request, name, array) for name, array in inputs.items()],
            requested_output_names=request.outputs,
            request_id=request.id,
            correlation_id=chunk.session if chunk else 0,
            flags=flags,
            timeout=request.timeout_us,
            parameters={k: repr(v) if isinstance(v, float) else v for k, v in parameters.items()},
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        )
        if request.tap:
            await _stream(await _threads.run(lambda: theirs.exec(decoupled=True)), request.tap)
            return {}
        return wire.outputs_of(await _threads.run(theirs.exec), target.model)
    except pb_utils.TritonModelException as error:
        raise from_message(str(error), callee=target.model) from None


def _tensor(request: Request, name: str, array: Array) -> pb_utils.Tensor:
    """An unchanged input is already in shared memory, and every model reads it there."""
    if name in request.received:
        ours, theirs = request.received[name]
        if array is ours or (array.base is ours and array.shape == ours.shape):
            return cast("pb_utils.Tensor", theirs)
    return to_tensor(name, array)


async def _stream(responses: Iterator[pb_utils.InferenceResponse], tap: Tap) -> None:
    """Always to the end, since dropping the iterator would block the event loop until then."""
    failure, is_cancelled = None, False
    while response := await _threads.run(partial(next, responses, None)):
        try:
            if failure is None and (outputs := wire.outputs_of(response)):
                tap.send(outputs)
        except Exception as error:
            failure = error
        if (failure or tap.is_closed) and not is_cancelled and hasattr(responses, "cancel"):
            is_cancelled = True
            responses.cancel()  # which newer releases of Triton have
    # A thread of Triton's now lets go of the iterator. If that thread were the last to hold it, it
    # would free the responses' arrays, which can crash this process or deadlock it on the GIL.
    asyncio.get_running_loop().call_later(_CLEAN_UP_SECONDS, lambda: responses)
    if failure:
        raise failure
