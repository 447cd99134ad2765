"""PaddleOCR's networks, with their first and last layers rewritten to answer sooner.

Normalising the pixels and picking the best class become part of the graph, so bytes go in and two
numbers for each step come out.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from router_bls.ocr.engines.graph import Graph
from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights

_BLOCK = 128
_NEVER = -1e4  # the bias of a class that only fills up a block; fits in FP16
_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


def detector_graph(weights: Weights) -> bytes:
    """From pixels to a map of text."""
    graph = Graph.read(weights.graph)
    graph.take_pixels(_IMAGENET_MEAN, _IMAGENET_DEVIATION)
    fold_gates(graph)
    fold_upsampling(graph)
    return graph.serialised()


def recogniser_graph(weights: Weights, classes: int, kept: Sequence[int]) -> bytes:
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


class Classifier(NamedTuple):
    """A recogniser's last layer."""

    features: str
    matrix: Array
    bias: Array

    @classmethod
    def of(cls, graph: Graph) -> "Classifier | None":
        # The second is how an old Softmax can come out of ONNX's version converter.
        endings = ("MatMul", "Add", "Softmax"), ("MatMul", "Add", "Flatten", "Softmax", "Reshape")
        if not (ending := graph.ending(*endings[0]) or graph.ending(*endings[1])):
            return None
        matrix, bias = (graph.constant(node.input[1]) for node in ending[:2])
        if matrix is None or bias is None:
            return None
        return cls(ending[0].input[0], matrix, bias.ravel())

    def keep(self, classes: Sequence[int]) -> "Classifier":
        return Classifier(self.features, self.matrix[:, classes], self.bias[classes])

    def give_best(self, graph: Graph) -> None:
        """Output each step's highest probability and its class, not all the probabilities.

        TopK is slow over thousands of classes, so it finds the best block, and the best in that.
        """
        spare = -len(self.bias) % _BLOCK
        matrix = np.pad(self.matrix, ((0, 0), (0, spare)))
        bias = np.pad(self.bias, (0, spare), constant_values=_NEVER)
        logits = graph.add("Add", graph.add("MatMul", self.features, matrix), bias)
        shape = _numbers(0, 0, len(bias) // _BLOCK, _BLOCK)
        blocks = graph.add("Reshape", graph.add("Softmax", logits, axis=2), shape)
        tops = graph.add("ReduceMax", blocks, axes=[3], keepdims=0)
        top, block = graph.add_many(2, "TopK", tops, _numbers(1), axis=2)
        spots = graph.add(
            "Tile", graph.add("Unsqueeze", block, _numbers(3)), _numbers(1, 1, 1, _BLOCK)
        )
        in_block = graph.add("GatherElements", blocks, spots, axis=2)
        _, place = graph.add_many(2, "TopK", in_block, _numbers(1), axis=3)
        start = graph.add("Mul", block, _numbers(_BLOCK))
        best = graph.add("Add", start, graph.add("Squeeze", place, _numbers(3)))
        graph.give((top, TensorProto.FLOAT), (best, TensorProto.INT64))


def fold_gates(graph: Graph) -> None:
    """`x + x * gate` goes over a whole map twice, and `x * (gate + 1)` once."""
    for node in graph.proto.node:
        gated = graph.maker(node.input[1], "Mul") if node.op_type == "Add" else None
        if gated and gated.input[0] == node.input[0]:
            gate = graph.add("Add", gated.input[1], np.ones((), np.float32))
            graph.replace(node.output[0], graph.add("Mul", node.input[0], gate))


def fold_upsampling(graph: Graph) -> None:
    """A detector ends by doubling its map twice. The same sums are done here on the small map.

    A graph that ends another way is left as it is.
    """
    ending = graph.ending("ConvTranspose", "Add", "Relu", "ConvTranspose", "Add", "Sigmoid")
    if not ending:
        return
    first, bias, second, last_bias = (graph.constant(ending[at].input[1]) for at in (0, 1, 3, 4))
    if first is None or bias is None or second is None or last_bias is None:
        return
    doubling = all(
        len(node.input) == 2 and {a.name: a.ints for a in node.attribute}.get("strides") == [2, 2]
        for node in (ending[0], ending[3])
    )
    if not (doubling and first.shape[2:] == (2, 2) and second.shape[1:] == (1, 2, 2)):
        return
    # Channels (y, x, o) hold the doubled map, and then (y, v, x, u) the 4 by 4 pixels.
    spread = first.transpose(2, 3, 1, 0).reshape(-1, len(first), 1, 1)
    same = np.eye(2, dtype=np.float32)
    gather = np.einsum("ovu,yY,xX->yvxuYXo", second[:, 0], same, same).reshape(16, -1, 1, 1)
    hidden = graph.add(
        "Relu", graph.add("Conv", ending[0].input[0], spread, np.tile(bias.ravel(), 4))
    )
    logits = graph.add("Conv", hidden, gather, np.tile(last_bias.ravel(), 16))
    text_map = graph.add("DepthToSpace", graph.add("Sigmoid", logits), blocksize=4)
    graph.give((text_map, TensorProto.FLOAT))


def _numbers(*values: int) -> Array:
    return np.array(values, np.int64)
