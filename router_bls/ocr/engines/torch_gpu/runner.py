"""Batches to the device and answers back, on one stream and with one wait for them all."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from router_bls.ocr.engines.torch_gpu.program import Program
from router_bls.protocol.tensors import Array


class CannotCapture(RuntimeError):
    """CUDA refused to record a run."""


class _Capture(NamedTuple):
    graph: Any
    input: Tensor
    outputs: list[Tensor]


class Runner:
    """Runs a program, and replays it as a CUDA graph for the first `max_graphs` shapes.

    With `sizes`, the rows of all inputs of one shape are cut and padded into batches of those
    sizes, so that shapes are few. It is for one thread only.
    """

    def __init__(self, program: Program, sizes: Sequence[int], max_graphs: int) -> None:
        self._program, self._sizes, self._max_graphs = program, sizes, max_graphs
        self._on_gpu = program.device.type == "cuda"
        self._stream = torch.cuda.Stream(program.device) if self._on_gpu else None
        # Never dropped singly: torch then frees a cuBLAS workspace that the others still use.
        self._captures: dict[tuple[int, ...], _Capture] = {}
        self._pool = None

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        """The program's outputs for each input, in order."""
        alike = defaultdict(list)
        for at, rows in enumerate(inputs):
            alike[rows.shape[1:] if self._sizes else at].append(at)
        # The device comes first, or leaving the stream would set up GPU 0 for nothing.
        device = torch.cuda.device(self._program.device if self._on_gpu else -1)
        with device, torch.cuda.stream(self._stream), torch.inference_mode():
            groups = ([inputs[at] for at in group] for group in alike.values())
            started = [list(map(self._start, self._parts(group))) for group in groups]
        if self._stream is not None:
            self._stream.synchronize()
        results: list[list[Array]] = [[] for _ in inputs]
        for group, parts in zip(alike.values(), started, strict=True):
            ends = np.cumsum([len(inputs[at]) for at in group])
            for output in map(np.concatenate, zip(*parts, strict=True)):
                for at, own in zip(group, np.split(output, ends[:-1]), strict=True):
                    results[at].append(own)
        return results

    def trim(self) -> None:
        """Give other processes the memory that torch kept from runs outside the graphs."""
        if self._on_gpu:
            with torch.cuda.device(self._program.device):
                torch.cuda.empty_cache()

    def _parts(self, group: list[Array]) -> list[Array]:
        if not self._sizes:
            return group
        rows, most = np.concatenate(group), max(self._sizes)
        return [rows[start : start + most] for start in range(0, len(rows), most)]

    def _start(self, rows: Array) -> list[Array]:
        """The arrays that will hold the outputs once the stream has caught up."""
        size = min((size for size in self._sizes if size >= len(rows)), default=len(rows))
        shape = (size, *rows.shape[1:])
        staged = self._pinned(shape, getattr(torch, rows.dtype.name))
        staged.numpy()[: len(rows)] = rows
        staged.numpy()[len(rows) :] = 0
        if shape not in self._captures and len(self._captures) < self._max_graphs:
            self._captures[shape] = self._capture(staged)
        if capture := self._captures.get(shape):
            capture.input.copy_(staged, non_blocking=True)
            capture.graph.replay()
            outputs = capture.outputs
        else:
            outputs = self._program(staged.to(self._program.device, non_blocking=True))
        # Queued now: the graphs share their memory, so the next replay may overwrite these.
        copies = [self._pinned(o.shape, o.dtype).copy_(o, non_blocking=True) for o in outputs]
        return [copy.numpy()[: len(rows)] for copy in copies]

    def _pinned(self, shape: Sequence[int], dtype: Any) -> Tensor:
        # torch keeps these buffers, and lends one again only when the copies that use it are done.
        return torch.empty(shape, dtype=dtype, pin_memory=self._on_gpu)

    def _capture(self, like: Tensor) -> _Capture:
        # Made before the capture, and so outside the memory that the graphs share.
        static = torch.zeros(like.shape, dtype=like.dtype, device=self._program.device)
        self._program(static)  # cuDNN and cuBLAS set themselves up, which cannot be captured
        if self._stream is not None:
            self._stream.synchronize()
        try:
            # Not `torch.cuda.graph`, which also empties torch's caches for each capture.
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(pool=self._pool, capture_error_mode="thread_local")
            try:
                outputs = self._program(static)
            finally:
                graph.capture_end()
        except RuntimeError as error:
            raise CannotCapture(f"a CUDA graph cannot be captured: {error}") from error
        self._pool = graph.pool()
        return _Capture(graph, static, outputs)
