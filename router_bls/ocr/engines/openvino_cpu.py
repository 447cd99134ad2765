"""OpenVINO on the CPU: in int8 if asked, or else in bf16 where the processor has it."""

import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from router_bls.ocr.engines.cache import cached
from router_bls.ocr.engines.quantise import quantised
from router_bls.protocol.tensors import Array
from router_bls.triton.machine import usable_cores

# Importing OpenVINO's model converter sends a usage event. OpenVINO loads well without it.
sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

# Each stream holds its own activations and kernels; past this many, streams get more threads.
_MAX_STREAMS = 8
_KEPT_KERNELS = 400


class OpenVinoNetwork:
    batches = False

    def __init__(
        self, graph: bytes, specimens: Sequence[Array] = (), *, small_inputs: bool
    ) -> None:
        """Small inputs run side by side, a core each; a large one gets every core."""
        core = openvino.Core()
        if specimens:
            graph = _calibrated(core, graph, specimens)
        cores = usable_cores()
        # An int8 graph is calibrated against f32, so its other layers stay in that.
        bf16 = not specimens and "BF16" in core.get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        streams = min(cores, _MAX_STREAMS) if small_inputs else 1
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if bf16 else "f32",
            "INFERENCE_NUM_THREADS": cores,
            "NUM_STREAMS": streams,
            "ENABLE_HYPER_THREADING": True,
            "ENABLE_CPU_PINNING": False,  # several models share these cores
            "CPU_DENORMALS_OPTIMIZATION": True,  # softmax and sigmoid make many, which are slow
        }
        if not small_inputs:  # pages come in endless shapes, and each one's kernels take 6 MB
            settings["CPU_RUNTIME_CACHE_CAPACITY"] = _KEPT_KERNELS
        with ThreadPoolExecutor(1) as apart:  # that setting also changes the calling thread's sums
            model = core.read_model(graph, b"")
            compiled = apart.submit(core.compile_model, model, "CPU", settings).result()
        self._queue = openvino.AsyncInferQueue(compiled, streams)
        self._queue.set_callback(_collect)

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        results: list[list[Array]] = [[] for _ in inputs]
        # Largest first, so that the streams finish together.
        for index in sorted(range(len(inputs)), key=lambda index: -inputs[index].size):
            self._queue.start_async([inputs[index]], results[index])
        self._queue.wait_all()
        return results

    def warm_up(self, inputs: Sequence[Array]) -> None:
        for pixels in inputs:
            self.run([pixels] * len(self._queue))


def _calibrated(core: Any, graph: bytes, specimens: Sequence[Array]) -> bytes:
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    setting = (
        openvino.get_version(),
        core.get_property("CPU", "FULL_DEVICE_NAME"),
        [each.shape for each in specimens],
    )
    return cached(
        [graph, *(each.tobytes() for each in specimens), *code, repr(setting).encode()],
        lambda: quantised(graph, lambda probe: _run_once(core, probe, specimens)),
    )


def _run_once(core: Any, graph: bytes, inputs: Sequence[Array]) -> list[list[Array]]:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": usable_cores(),
        "ENABLE_CPU_PINNING": False,
    }
    compiled = core.compile_model(core.read_model(graph, b""), "CPU", settings)
    return [list(compiled([pixels]).values()) for pixels in inputs]


def _collect(request: Any, outputs: list[Array]) -> None:
    outputs.extend(tensor.data.copy() for tensor in request.output_tensors)
