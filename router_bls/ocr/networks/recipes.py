"""What each of PaddleOCR's networks is made from. `edits` is imported late, as `onnx` is heavy."""

from collections.abc import Callable, Sequence
from functools import partial

from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.engines.network import Network, Recipe
from router_bls.ocr.networks import specimens
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_lines = partial(specimens.lines, LINE_HEIGHT)


def detector(weights: Weights, manifest: Manifest) -> Recipe:
    def graph() -> bytes:
        from router_bls.ocr.networks import edits

        return edits.detector(weights)

    return _recipe(weights, manifest, "detector", graph, specimens.pages)


def recogniser(
    weights: Weights, manifest: Manifest, classes: int, kept: Sequence[int], *, with_evidence: bool
) -> Recipe:
    def graph() -> bytes:
        from router_bls.ocr.networks import edits

        return edits.recogniser(weights, classes, kept, with_evidence=with_evidence)

    return _recipe(weights, manifest, (classes, kept, with_evidence), graph, _lines)


def last_layer(weights: Weights, manifest: Manifest, classes: int, before: Network) -> Recipe:
    def graph() -> bytes:
        from router_bls.ocr.networks import edits

        return edits.last_layer(weights, classes)

    def features() -> list[Array]:
        return [outputs[-1] for outputs in before.run(_lines())]

    return _recipe(weights, manifest, classes, graph, features)


def _recipe(
    weights: Weights,
    manifest: Manifest,
    choices: object,
    graph: Callable[[], bytes],
    inputs: Callable[[], Sequence[Array]],
) -> Recipe:
    sources = weights.graph.read_bytes(), repr((choices, manifest.precision)).encode()
    return Recipe(sources, graph, inputs if manifest.precision == "low" else None)
