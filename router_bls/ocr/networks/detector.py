"""A PaddleOCR text detector."""

import threading
from collections.abc import Sequence

import numpy as np

from preprocess_ensemble.boxes import Thresholds
from preprocess_ensemble.detect import find_lines
from preprocess_ensemble.orient import oriented
from router_bls.ocr.engines.graph import Graph
from router_bls.ocr.engines.network import Compiler
from router_bls.ocr.networks import specimens
from router_bls.ocr.networks.heads import fold_upsampling
from router_bls.ocr.networks.upright import UprightClassifier
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_IMAGENET_MEAN = (0.485, 0.456, 0.406)
_IMAGENET_DEVIATION = (0.229, 0.224, 0.225)
_USUAL_PAGES = ((1754, 1240), (1650, 1275), (1080, 1920))  # A4, US Letter, a screen


class Detector:
    def __init__(self, weights: Weights, manifest: Manifest, compile_graph: Compiler) -> None:
        settings = weights.post_process("thresh", "box_thresh", "unclip_ratio")
        self._thresholds = Thresholds(*map(float, settings))
        self._in_use = threading.Lock()
        graph = Graph.read(weights.graph)
        graph.take_pixels(_IMAGENET_MEAN, _IMAGENET_DEVIATION)
        fold_upsampling(graph)
        low = specimens.pages() if manifest.precision == "low" else ()
        self._network = compile_graph(graph.serialised(), low)
        self._upright = UprightClassifier(compile_graph)

    def warm_up(self) -> None:
        for size in _USUAL_PAGES:
            self.find(np.full((*size, 3), 255, np.uint8))
        self._odds([np.zeros((48, 96, 3), np.uint8)])

    def find(self, page: Array, *, is_upright: bool = False) -> Array:
        """The boxes of a BGR page's text lines, `[N,4,2]`, as `oriented` gives them."""
        boxes = find_lines(page, self._text_map, self._thresholds)
        return oriented(page, boxes, self._odds, is_upright=is_upright)

    def _odds(self, crops: Sequence[Array]) -> Array:
        with self._in_use:
            return self._upright.odds(crops)

    def _text_map(self, pixels: Array) -> Array:
        with self._in_use:  # for a tile, so that two pages take turns
            [[probabilities]] = self._network.run([pixels[np.newaxis]])
        text_map: Array = probabilities[0, 0]
        return text_map
