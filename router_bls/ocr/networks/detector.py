"""A PaddleOCR text detector."""

import numpy as np

from preprocess_ensemble.boxes import Thresholds
from preprocess_ensemble.detect import find_lines
from preprocess_ensemble.orient import oriented
from router_bls.ocr.engines.network import Compiler
from router_bls.ocr.networks import recipes
from router_bls.ocr.networks.upright import UprightClassifier
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_USUAL_PAGES = ((1754, 1240), (1650, 1275), (1080, 1920))  # A4, US Letter, a screen


class Detector:
    def __init__(self, weights: Weights, manifest: Manifest, compile_graph: Compiler) -> None:
        settings = weights.post_process("thresh", "box_thresh", "unclip_ratio")
        self._thresholds = Thresholds(*map(float, settings))
        self._network = compile_graph(recipes.detector(weights, manifest))
        self._upright = UprightClassifier(compile_graph)

    def warm_up(self) -> None:
        shapes = set()

        def blank(pixels: Array) -> Array:
            shapes.add(pixels.shape)
            return np.zeros(pixels.shape[:2], np.float32)

        for size in _USUAL_PAGES:
            find_lines(np.full((*size, 3), 255, np.uint8), blank, self._thresholds)
        self._network.warm_up(list(shapes), np.uint8)
        self._upright.odds([np.zeros((48, 96), np.uint8)])

    def find(self, page: Array, *, is_upright: bool = False) -> Array:
        """The boxes of a BGR page's text lines, `[N,4,2]`, as `oriented` gives them."""
        boxes = find_lines(page, self._text_map, self._thresholds)
        return oriented(page, boxes, self._upright.odds, is_upright=is_upright)

    def _text_map(self, pixels: Array) -> Array:
        [[probabilities]] = self._network.run([pixels[np.newaxis]])
        text_map: Array = probabilities[0, 0]
        return text_map
