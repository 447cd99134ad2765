"""Tell whether a line is upside down, from a few of its characters."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from router_bls.ocr.engines.network import Compiler
from router_bls.protocol.tensors import Array

GRAPH = Path(__file__).with_name("upright.onnx")
ROWS, COLUMNS = 32, 160

_FAINTEST = 4.0  # grey levels; keeps the grain of blank paper from being amplified into strokes
_BATCH = 8  # the one shape that is ever run


class UprightClassifier:
    """The network that `training.upright` makes."""

    def __init__(self, compile_graph: Compiler, graph: Path = GRAPH) -> None:
        self._network = compile_graph(graph.read_bytes())

    def odds(self, crops: Sequence[Array]) -> Array:
        """For each BGR line crop, the log odds that it is the right way up."""
        batches = np.zeros((-(-len(crops) // _BATCH), _BATCH, 1, ROWS, COLUMNS), np.float32)
        for place, crop in zip(batches.reshape(-1, ROWS, COLUMNS), crops, strict=False):
            place[:] = window(cv2.cvtColor(crop, cv2.COLOR_BGR2GRAY))
        return np.ravel(self._network.run(list(batches)))[: len(crops)]


def window(grey: Array) -> Array:
    """The middle of a grey line as the network takes it: of even contrast, with positive ink."""
    spare = max(0, grey.shape[1] - len(grey) * COLUMNS // ROWS)
    middle = grey[:, spare // 2 : grey.shape[1] - (spare + 1) // 2]
    width = int(np.clip(round(middle.shape[1] * ROWS / len(grey)), 1, COLUMNS))
    small = cv2.resize(middle, (width, ROWS))
    mean, deviation = (value.item() for value in cv2.meanStdDev(small))
    paper = float(np.median(small[[0, -1]]))
    gain = (-1 if paper >= mean else 1) / (deviation + _FAINTEST)
    line = np.zeros((ROWS, COLUMNS), np.float32)
    line[:, :width] = (small.astype(np.float32) - paper) * gain
    return line
