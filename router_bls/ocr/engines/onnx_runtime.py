"""ONNX Runtime, for its CUDA provider."""

import os
from collections.abc import Sequence

import onnx

from router_bls.protocol.tensors import Array
from router_bls.triton.machine import usable_cores

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import onnxruntime

CUDA = "CUDAExecutionProvider"


class NoCuda(Exception):
    """ONNX Runtime is installed, but cannot use the GPU."""


class OnnxRuntimeNetwork:
    batches = True

    def __init__(self, graph: bytes, specimens: Sequence[Array] = (), *, gpu: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = usable_cores()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[object] = ["CPUExecutionProvider"]
        if gpu is not None:
            if CUDA not in onnxruntime.get_available_providers():
                raise NoCuda("this build of ONNX Runtime has no CUDA provider")
            onnxruntime.preload_dlls()
            # The default search benchmarks every convolution again for each new shape.
            providers.insert(0, (CUDA, {"device_id": gpu, "cudnn_conv_algo_search": "HEURISTIC"}))
        graph = _in_fp16(graph) if specimens else graph
        self._session = onnxruntime.InferenceSession(graph, options, providers=providers)
        if gpu is not None and CUDA not in self._session.get_providers():
            raise NoCuda("ONNX Runtime could not start its CUDA provider")
        self._input = self._session.get_inputs()[0].name

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        return [self._session.run(None, {self._input: pixels}) for pixels in inputs]

    def warm_up(self, inputs: Sequence[Array]) -> None:
        self.run(inputs)


def _in_fp16(graph: bytes) -> bytes:
    from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16

    # A layer norm's squares can overflow, and TopK is on the default list already.
    kept = [*DEFAULT_OP_BLOCK_LIST, "Pow", "ReduceMean", "Sqrt"]
    model = onnx.load_model_from_string(graph)
    halved = convert_float_to_float16(model, keep_io_types=True, op_block_list=kept)
    return bytes(halved.SerializeToString())
