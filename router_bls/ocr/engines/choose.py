"""Pick the engine for the device that Triton gave an instance. Only that one is imported."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec

from router_bls.ocr.engines.network import Network
from router_bls.protocol.tensors import Array


def compile_graph(
    graph: bytes,
    specimens: Sequence[Array] = (),
    *,
    gpu: int | None,
    small_inputs: bool,
    warn: Callable[[str], None],
) -> Network:
    if gpu is not None:
        cause = "ONNX Runtime is not installed"
        if find_spec("onnxruntime"):
            from router_bls.ocr.engines.onnx_runtime import NoCuda, OnnxRuntimeNetwork

            try:
                return OnnxRuntimeNetwork(graph, specimens, gpu=gpu)
            except NoCuda as error:
                cause = str(error)
        warn(f"given GPU {gpu} but running on the CPU: {cause}; see the `gpu` extra")

    from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork

    return OpenVinoNetwork(graph, specimens, small_inputs=small_inputs)
