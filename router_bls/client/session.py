"""Sessions with stateful models, as context managers."""

import uuid
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import tritonclient.grpc as grpc
from tritonclient.utils import InferenceServerException, np_to_triton_dtype
from typing_extensions import Self

from router_bls.client.failures import explained
from router_bls.errors import NoSession
from router_bls.tensors import Tensors, numpy_type


def infer_inputs(tensors: Tensors) -> list[Any]:
    return [
        grpc.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)).set_data_from_numpy(
            array
        )
        for name, array in tensors.items()
    ]


class Chunks:
    """Makes a session's requests, with its id and flags."""

    def __init__(
        self, model: str, session_id: int | str | None, arguments: Mapping[str, Any]
    ) -> None:
        self.model = model
        # A number by default, since a model whose CORRID control is numeric takes no text.
        self.id = session_id or uuid.uuid4().int % (2**63 - 1) + 1
        self.timeout = arguments["client_timeout"]
        self._arguments = arguments
        self._sent: Tensors | None = None
        self._ended = False

    @property
    def is_open(self) -> bool:
        return self._sent is not None and not self._ended

    def next(self, tensors: Tensors, *, last: bool) -> dict[str, Any]:
        if self._ended:
            raise NoSession()
        flags = {"sequence_start": self._sent is None, "sequence_end": last}
        request = {"model_name": self.model, "inputs": infer_inputs(tensors), **self._arguments}
        self._sent, self._ended = tensors, last
        return {**request, "sequence_id": self.id, **flags}

    def closing(self, metadata: Any) -> dict[str, Any]:
        """Triton ends a session only with a chunk. This one is empty where sizes may vary."""
        blank = {}
        for declared in metadata.inputs:
            if declared.name in (self._sent or ()):
                shape, kind = (
                    [max(0, size) for size in declared.shape],
                    numpy_type(declared.datatype),
                )
                if len(shape) > 1:
                    shape[0] = shape[0] or 1  # a batch cannot be empty
                blank[declared.name] = np.full(shape, b"" if kind.kind == "O" else 0, kind)
        return self.next(blank, last=True)


class _Base:
    def __init__(self, triton: Any, url: str, chunks: Chunks) -> None:
        self._triton, self._url, self._chunks = triton, url, chunks
        self.id = chunks.id


class Session(_Base):
    """Leaving the block frees the session's slot, if no chunk was marked `last`."""

    def send(self, tensors: Tensors, *, last: bool = False) -> Tensors:
        """The outputs for one chunk."""
        with explained(self._url):
            return _outputs(self._triton.infer(**self._chunks.next(tensors, last=last)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if (chunks := self._chunks).is_open:
            with suppress(InferenceServerException):  # the server frees an idle slot by itself
                metadata = self._triton.get_model_metadata(
                    chunks.model, client_timeout=chunks.timeout
                )
                self._triton.infer(**chunks.closing(metadata))


class AsyncSession(_Base):
    """`Session` for asyncio."""

    async def send(self, tensors: Tensors, *, last: bool = False) -> Tensors:
        with explained(self._url):
            return _outputs(await self._triton.infer(**self._chunks.next(tensors, last=last)))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if (chunks := self._chunks).is_open:
            with suppress(InferenceServerException):
                metadata = await self._triton.get_model_metadata(
                    chunks.model, client_timeout=chunks.timeout
                )
                await self._triton.infer(**chunks.closing(metadata))


def _outputs(response: Any) -> Tensors:
    return {
        output.name: response.as_numpy(output.name) for output in response.get_response().outputs
    }
