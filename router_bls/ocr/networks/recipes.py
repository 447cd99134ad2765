"""What each of PaddleOCR's networks is made from. `edits` is imported late, as `onnx` is heavy."""

from collections.abc import Callable, Sequence

from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.engines.network import Recipe
from router_bls.ocr.networks import specimens
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest


def detector(weights: Weights, manifest: Manifest) -> Recipe:
    def graph() -> bytes:
        from router_bls.ocr.networks import edits

        return edits.detector(weights)

    return _recipe(weights, manifest, "detector", graph, specimens.pages)


def recogniser(weights: Weights, manifest: Manifest, classes: int, kept: Sequence[int]) -> Recipe:
    def graph() -> bytes:
        from router_bls.ocr.networks import edits

        return edits.recogniser(weights, classes, kept)

    return _recipe(weights, manifest, (classes, kept), graph, lambda: specimens.lines(LINE_HEIGHT))


def _recipe(
    weights: Weights,
    manifest: Manifest,
    choices: object,
    graph: Callable[[], bytes],
    inputs: Callable[[], Sequence[Array]],
) -> Recipe:
    sources = weights.graph.read_bytes(), repr((choices, manifest.precision)).encode()
    return Recipe(sources, graph, inputs if manifest.precision == "low" else None)
