"""Between Triton's objects and ours."""

from __future__ import annotations

import json
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import triton_python_backend_utils as pb_utils

from router_bls.backend.conversion import to_array, to_tensor
from router_bls.backend.room import reserve
from router_bls.protocol.errors import BadInput, RouterError, SetupError, Unavailable, from_message
from router_bls.protocol.parameters import Parameters, Value
from router_bls.protocol.tensors import Tensors
from router_bls.routes.job import Chunk


def arrays(tensors: Iterable[pb_utils.Tensor]) -> Tensors:
    return {tensor.name(): to_array(tensor) for tensor in tensors}


def parameters_of(request: pb_utils.InferenceRequest) -> Parameters:
    try:
        return Parameters(json.loads(request.parameters())).within_limits()
    except ValueError:
        raise BadInput("the request's parameters are not UTF-8 text or finite numbers") from None


def chunk_of(request: pb_utils.InferenceRequest) -> Chunk:
    start, end = (bool(request.flags() & flag) for flag in _sequence_flags())
    return Chunk(request.correlation_id(), start, end)


def success(outputs: Tensors) -> pb_utils.InferenceResponse:
    tensors = _tensors(outputs)
    reserve(tensors, outputs.values())
    return pb_utils.InferenceResponse(tensors)


def failure(error: Exception) -> pb_utils.InferenceResponse:
    """Tell the caller what they can act on. Anything else goes to the log alone."""
    if not isinstance(error, RouterError):
        pb_utils.Logger.log_error("".join(traceback.format_exception(error)))
        error = RouterError(f"internal error ({type(error).__name__}); see the server's log")
    codes = (code for code, kind in _by_code().items() if isinstance(error, kind))
    code = next(codes, pb_utils.TritonError.INTERNAL)
    return pb_utils.InferenceResponse(error=pb_utils.TritonError(error.tagged(), code))


@contextmanager
def loading() -> Iterator[None]:
    """Let a set-up problem reach Triton's log as the sentence that it is."""
    try:
        yield
    except SetupError as error:
        raise pb_utils.TritonModelException(str(error)) from None


async def call(
    model: str,
    inputs: Tensors,
    outputs: Sequence[str],
    parameters: Mapping[str, Value],
    *,
    request_id: str,
    version: int | None = None,
    chunk: Chunk | None = None,
    backlog_seconds: float = 0,
) -> Tensors:
    """One in-server request. `backlog_seconds` bounds a new session's wait for a slot."""
    start, end = _sequence_flags()
    try:
        response = await pb_utils.InferenceRequest(
            model_name=model,
            model_version=-1 if version is None else version,
            inputs=_tensors(inputs),
            requested_output_names=list(outputs),
            request_id=request_id,
            correlation_id=chunk.session if chunk else 0,
            flags=start * chunk.start | end * chunk.end if chunk else 0,
            timeout=round(backlog_seconds * 1e6),
            parameters={k: repr(v) if isinstance(v, float) else v for k, v in parameters.items()},
            preferred_memory=pb_utils.PreferredMemory(pb_utils.TRITONSERVER_MEMORY_CPU, 0),
        ).async_exec()
    except pb_utils.TritonModelException as error:
        raise from_message(str(error)) from None
    if response.has_error():
        reason = response.error()  # its code is always INTERNAL before Triton 25.04
        raise from_message(reason.message(), _by_code().get(reason.code(), RouterError))
    return arrays(response.output_tensors())


def _sequence_flags() -> tuple[int, int]:
    return (
        pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START,
        pb_utils.TRITONSERVER_REQUEST_FLAG_SEQUENCE_END,
    )


def _by_code() -> dict[int, type[RouterError]]:
    codes = pb_utils.TritonError
    return {
        codes.INVALID_ARG: BadInput,
        codes.UNAVAILABLE: Unavailable,
        codes.NOT_FOUND: Unavailable,
    }


def _tensors(named: Tensors) -> list[pb_utils.Tensor]:
    return [to_tensor(name, array) for name, array in named.items()]
