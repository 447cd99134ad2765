"""PaddleOCR's graphs as we run them. Only a start that finds none in the cache imports this."""

from collections.abc import Sequence

from router_bls.ocr.engines.graph import Graph
from router_bls.ocr.networks.heads import Classifier, fold_upsampling
from router_bls.protocol.errors import SetupError
from router_bls.weights.folder import Weights

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def detector(weights: Weights) -> bytes:
    """From pixels to a map of text."""
    graph = Graph.read(weights.graph)
    graph.take_pixels(_IMAGENET_MEAN, _IMAGENET_DEVIATION)
    fold_upsampling(graph)
    return graph.serialised()


def recogniser(weights: Weights, classes: int, kept: Sequence[int]) -> bytes:
    """From pixels to each step's highest probability, and its place among the `kept` classes."""
    graph = Graph.read(weights.graph)
    if not (classifier := Classifier.of(graph)):
        raise SetupError(f"{weights.graph} is not a recogniser: it must end MatMul, Add, Softmax.")
    if len(classifier.bias) != classes:
        raise SetupError(
            f"{weights.settings} lists {classes - 2} characters, "
            f"but the graph beside it needs {len(classifier.bias) - 2}."
        )
    graph.take_pixels(mean=[0.5] * 3, deviation=[0.5] * 3)
    classifier.keep(kept).give_best(graph)
    return graph.serialised()
