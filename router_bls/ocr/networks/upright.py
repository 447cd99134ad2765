"""Tell whether a line is upside down, from a few of its characters."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from router_bls.ocr.engines.network import Compiler, Recipe
from router_bls.ocr.networks.contrast import evened
from router_bls.protocol.tensors import Array

GRAPH = Path(__file__).with_name("upright.onnx")
ROWS, COLUMNS = 32, 160

_BATCH = 8  # the one shape that is ever run


class UprightClassifier:
    """The network that `training.upright` makes."""

    def __init__(self, compile_graph: Compiler, graph: Path = GRAPH) -> None:
        self._network = compile_graph(Recipe.of(graph.read_bytes()))

    def odds(self, crops: Sequence[Array]) -> Array:
        """For each grey line crop, the log odds that it is the right way up."""
        batches = np.zeros((-(-len(crops) // _BATCH), _BATCH, 1, ROWS, COLUMNS), np.float32)
        for place, crop in zip(batches.reshape(-1, ROWS, COLUMNS), crops, strict=False):
            place[:] = window(crop)
        return np.ravel(self._network.run(list(batches)))[: len(crops)]


def window(grey: Array) -> Array:
    """The middle of a grey line as the network takes it."""
    spare = max(0, grey.shape[1] - len(grey) * COLUMNS // ROWS)
    middle = grey[:, spare // 2 : grey.shape[1] - (spare + 1) // 2]
    width = min(max(1, round(middle.shape[1] * ROWS / len(grey))), COLUMNS)
    line = np.zeros((ROWS, COLUMNS), np.float32)
    line[:, :width] = evened(cv2.resize(middle, (width, ROWS)))
    return line
