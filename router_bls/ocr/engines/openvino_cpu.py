"""OpenVINO on the CPU: in int8 if asked, or else in bf16 where the processor has it."""

import sys
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from router_bls.ocr.engines.cache import cached
from router_bls.ocr.engines.network import Recipe
from router_bls.protocol.tensors import Array
from router_bls.triton.machine import usable_cores

# Importing OpenVINO's model converter sends a usage event. OpenVINO loads well without it.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

# Each stream holds its own activations and kernels; past this many, streams get more threads.
_MAX_STREAMS = 8
_KEPT_KERNELS = 400


class OpenVinoNetwork:
    def __init__(self, recipe: Recipe, *, small_inputs: bool) -> None:
        """Small inputs run side by side, a core each; a large one gets every core."""
        core = openvino.Core()
        cores = usable_cores()
        # An int8 graph is calibrated against f32, so its other layers stay in that.
        has_bf16 = "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        streams = min(cores, _MAX_STREAMS) if small_inputs else 1
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if has_bf16 and not recipe.specimens else "f32",
            "INFERENCE_NUM_THREADS": cores,
            "NUM_STREAMS": streams,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # several models share these cores
            "CPU_DENORMALS_OPTIMIZATION": True,  # softmax and sigmoid make many, which are slow
        }
        if not small_inputs:  # pages come in endless shapes, and each one's kernels take 6 MB
            settings["CPU_RUNTIME_CACHE_CAPACITY"] = _KEPT_KERNELS
        with ThreadPoolExecutor(1) as apart:  # that setting also changes the calling thread's sums
            compiled = apart.submit(_compiled, core, recipe, settings).result()
        self._queue = openvino.AsyncInferQueue(compiled, streams)
        self._queue.set_callback(partial(_collect, len(compiled.outputs)))
        self._in_use = threading.Lock()

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        with self._in_use:
            return self._run(inputs)

    def warm_up(self, shapes: Sequence[tuple[int, ...]], dtype: type) -> None:
        """One shape shows that it runs. Another's kernels take 6 MB, and 30 ms when first met."""
        self.run([np.zeros((1, *min(shapes)), dtype)])

    def _run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        results: list[list[Array]] = [[] for _ in inputs]
        # A change of shape costs a third of a short line, so a stream takes all inputs of one size.
        # The largest go first and the last are shared, so that the streams finish together.
        jobs = sorted(zip(inputs, results, strict=True), key=lambda job: job[0].size)
        sizes = [list(alike) for _, alike in groupby(jobs, lambda job: job[0].size)]
        taken = [jobs[:0]] * len(self._queue)
        for _ in jobs:
            if not taken[stream := self._queue.get_idle_request_id()]:
                taken[stream] = sizes.pop() if sizes else max(taken, key=len)
            pixels, outputs = taken[stream].pop()
            self._queue.start_async(openvino.Tensor(np.ascontiguousarray(pixels)), outputs)
        self._queue.wait_all()
        return results


def _compiled(core: Any, recipe: Recipe, settings: Mapping[str, object]) -> Any:
    """Always from the exported form, so that a first start gives the answers of later ones."""

    def exported() -> bytes:
        graph = recipe.graph()
        if recipe.specimens:
            from router_bls.ocr.engines.quantise import quantised

            graph = quantised(graph, partial(_run_once, core, inputs=recipe.specimens()))
        model = core.read_model(graph, b"")
        return bytes(core.compile_model(model, "CPU", settings).export_model().getvalue())

    key = [*recipe.sources, repr((openvino.get_version(), settings)).encode()]
    return cached(key, exported, lambda blob: core.import_model(blob, "CPU", settings))


def _run_once(core: Any, graph: bytes, inputs: Sequence[Array]) -> list[list[Array]]:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": usable_cores(),
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(core.read_model(graph, b""), "CPU", settings)
    return [list(compiled([pixels]).values()) for pixels in inputs]


def _collect(count: int, request: Any, outputs: list[Array]) -> None:
    """By index, as inputs go in as tensors: each of OpenVINO's lists costs a C++ exception."""
    outputs.extend(request.get_output_tensor(at).data.copy() for at in range(count))
