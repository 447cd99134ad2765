"""A recogniser's network: for each step along a window, the likeliest class and its probability."""

from collections.abc import Sequence

import numpy as np

from preprocess_ensemble.crop import LINE_HEIGHT
from router_bls.ocr.engines.network import Compiler
from router_bls.ocr.networks import recipes
from router_bls.ocr.networks.alphabet import is_chinese, latin_classes, shortlisted_classes
from router_bls.ocr.networks.widths import WIDTHS, group_by_width
from router_bls.protocol.tensors import Array
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest

_BATCH_COLUMNS = 32768  # bounds a GPU batch's memory
# At a Chinese character, no class that is not Chinese gets this logit and wins the shortlist. The
# figure is from rendered lines, and holds for those weights alone.
_PLAINLY_NOT_CHINESE = {"PP-OCRv6_small_rec_onnx": 11.0}


class StepNetwork:
    """Most classes are Chinese characters, and scoring them is a sixth of the work.

    So with `shortlists`, a low-precision model scores them only for a window in which some step is
    not plainly something else. That takes a second run, which on a GPU costs more than it saves.
    """

    def __init__(
        self,
        weights: Weights,
        manifest: Manifest,
        alphabet: Sequence[str],
        compile_graph: Compiler,
        *,
        shortlists: bool,
    ) -> None:
        shortlists &= manifest.precision == "low" and manifest.classes == "all"
        self._plain = _PLAINLY_NOT_CHINESE.get(weights.name) if shortlists else None
        kept: Sequence[int] = range(classes := len(alphabet))
        if manifest.classes == "latin":
            kept = latin_classes(alphabet)
        elif self._plain:
            kept = shortlisted_classes(alphabet)
        self._kept = np.array(kept)
        self._is_chinese = np.array([is_chinese(alphabet[index]) for index in kept])
        self._network = compile_graph(
            recipes.recogniser(weights, manifest, classes, kept, with_evidence=bool(self._plain))
        )
        if self._plain:
            recipe = recipes.last_layer(weights, manifest, classes, self._network)
            self._last_layer = compile_graph(recipe)

    def warm_up(self) -> None:
        widest_first = reversed(WIDTHS)  # so that buffers are sized once
        blanks = [np.zeros((1, LINE_HEIGHT, width, 3), np.uint8) for width in widest_first]
        if self._plain:
            self._last_layer.warm_up([outputs[-1] for outputs in self._network.run(blanks)])
        self._network.warm_up(blanks)

    def predict(self, windows: Sequence[Array]) -> list[tuple[Array, Array]]:
        """The classes and the probabilities of each window."""
        max_columns = _BATCH_COLUMNS if self._network.batches else 0
        groups = group_by_width([window.shape[1] for window in windows], max_columns)
        results = self._run([np.stack([windows[index] for index in group]) for group in groups])
        found = {
            index: (classes[row, :, 0], probabilities[row, :, 0])
            for group, (probabilities, classes) in zip(groups, results, strict=True)
            for row, index in enumerate(group)
        }
        return [found[index] for index in range(len(windows))]

    def _run(self, batches: Sequence[Array]) -> list[list[Array]]:
        outputs = self._network.run(batches)
        results = [[probabilities, self._kept[places]] for probabilities, places, *_ in outputs]
        if self._plain:
            unsure = {
                index: features
                for index, (_, places, logits, features) in enumerate(outputs)
                if logits.min() < self._plain or self._is_chinese[places].any()
            }
            again = self._last_layer.run(list(unsure.values()))
            for index, result in zip(unsure, again, strict=True):
                results[index] = result
        return results
