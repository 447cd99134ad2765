"""A PaddleOCR line recogniser."""

from collections.abc import Sequence

import cv2
import numpy as np

from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.engines.network import Compiler
from router_bls.ocr.networks import recipes
from router_bls.ocr.networks.alphabet import (
    LEFT_OUT,
    character_steps,
    decode,
    has_crowded_digits,
    is_latin,
    latin_classes,
    with_lost_spaces,
)
from router_bls.ocr.networks.widths import OVERLAP, WIDTHS, join_windows, plan_windows
from router_bls.ocr.networks.word_boxes import Span, spans_of
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_PADDING = 128  # zero, once normalised
_UNSQUEEZED = 2 * LINE_HEIGHT  # a short line costs little, and has no context to lean on
_CROWDED_CONFIDENCE = 0.85  # enough to be kept, and little enough for a cascade to read it again


class Recogniser:
    def __init__(self, weights: Weights, manifest: Manifest, compile_graph: Compiler) -> None:
        [dictionary] = weights.post_process("character_dict")
        self._alphabet = ["", *dictionary, " "]
        self._squeeze = manifest.squeeze
        classes = len(self._alphabet)
        has_all = manifest.classes != "latin"
        kept = range(classes) if has_all else latin_classes(self._alphabet)
        self._alphabet = [self._alphabet[index] for index in kept]
        self._is_given = np.array([has_all or is_latin(text) for text in self._alphabet])
        self._network = compile_graph(recipes.recogniser(weights, manifest, classes, kept))

    def warm_up(self) -> None:
        self._network.warm_up([(LINE_HEIGHT, width, 3) for width in WIDTHS], np.uint8)

    def read(self, crops: Sequence[Array]) -> list[tuple[str, float]]:
        """The text and confidence of each BGR line crop."""
        return [self._reading(*steps) for steps in self._steps(crops)]

    def read_words(self, crops: Sequence[Array]) -> list[tuple[str, float, list[Span]]]:
        """The same, with where each word was seen."""
        return [
            (*self._reading(classes, probabilities), self._spans(classes, crop.shape[1]))
            for crop, (classes, probabilities) in zip(crops, self._steps(crops), strict=True)
        ]

    def lacks(self, letters: str) -> bool:
        return any(letter not in self._alphabet for letter in letters)

    def _steps(self, crops: Sequence[Array]) -> list[tuple[Array, Array]]:
        lines = [self._windows(crop) for crop in crops]
        results = self._network.run([window[np.newaxis] for line in lines for window in line])
        found = ((classes.ravel(), probabilities.ravel()) for probabilities, classes in results)
        joined = (join_windows([next(found) for _ in line]) for line in lines)
        return [with_lost_spaces(*next(joined), crop, self._alphabet) for crop in crops]

    def _spans(self, classes: Array, width: int) -> list[Span]:
        steps = character_steps(classes * self._is_given[classes])
        columns = (steps + 0.5) * max(width, WIDTHS[0]) / len(classes)
        return spans_of([self._alphabet[index] for index in classes[steps]], columns.tolist())

    def _reading(self, classes: Array, probabilities: Array) -> tuple[str, float]:
        is_given = self._is_given[classes]
        text, confidence = decode(classes * is_given, probabilities, self._alphabet)
        if not is_given.all():
            share = float(is_given[character_steps(classes)].mean())
            return text + LEFT_OUT, confidence * share
        if self._squeeze < 1 and has_crowded_digits(classes, self._alphabet):
            confidence = min(confidence, _CROWDED_CONFIDENCE)
        return text, confidence

    def _windows(self, crop: Array) -> list[Array]:
        own = crop.shape[1]
        if own < WIDTHS[0]:  # stretching a lone character would change its shape
            return [np.pad(crop, ((0, 0), (0, WIDTHS[0] - own), (0, 0)), constant_values=_PADDING)]
        count, width = plan_windows(own - max(0, own - _UNSQUEEZED) * (1 - self._squeeze))
        stride = width - OVERLAP
        line = cv2.resize(crop, (count * stride + OVERLAP, LINE_HEIGHT))
        return [line[:, index * stride : index * stride + width] for index in range(count)]
