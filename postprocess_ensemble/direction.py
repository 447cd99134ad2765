"""Which way a page's text runs, from its boxes and from how well they read."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Pages score over 0.9 the right way up, and under 0.7 upside down.
_SURE, _PASSABLE = 0.85, 0.75
# A share of the doubt, and no fixed level: Tesseract is far less sure than PaddleOCR either way up.
_CLEARLY_BETTER = 2 / 3
_SAME = 0.02
_LONG = 2  # times as long as it is thick, for a box to show a direction


class Legibility(NamedTuple):
    """On one pass over a page."""

    sureness: float
    """The mean confidence of its lines, by length."""
    runs_down: bool
    is_ideographic: bool

    @classmethod
    def of(cls, boxes: Array, confidences: Array, text: str) -> "Legibility":
        """A confidence is NaN for a line that no model could try, which tells nothing."""
        tried = ~np.isnan(confidences)
        lengths = np.maximum(*sides(boxes[tried]))
        sureness = float(np.average(confidences[tried], weights=lengths)) if lengths.any() else 1.0
        return cls(sureness, runs_down(boxes), is_ideographic(text))

    @property
    def is_doubtful(self) -> bool:
        """Whether to try a few lines the other way up."""
        return self.sureness < _SURE

    @property
    def is_passable(self) -> bool:
        """Whether it reads better than a page does upside down."""
        return self.sureness > _PASSABLE

    def quarter_turns(self, flipped_sureness: float) -> int:
        """Anticlockwise, for a second pass. Zero: there is no call for one."""
        if 1 - flipped_sureness < _CLEARLY_BETTER * (1 - self.sureness):
            return 3 if self.runs_down else 2
        # Ideographs may well run down an upright page, and read as well so. Letters do neither.
        return int(self.runs_down and not self.is_ideographic and self.is_passable)

    def yields_to(self, turned: "Legibility") -> bool:
        return not turned.runs_down and turned.sureness > self.sureness - _SAME


def sides(boxes: Array) -> tuple[Array, Array]:
    across, down = np.linalg.norm(boxes[:, [1, 3]] - boxes[:, :1], axis=2).T
    return across, down


def runs_down(boxes: Array) -> bool:
    across, down = sides(boxes)
    return bool(down[down >= _LONG * across].sum() > 2 * across[across >= _LONG * down].sum())


def is_ideographic(text: str) -> bool:
    return 3 * sum(unicodedata.east_asian_width(letter) == "W" for letter in text) > len(text)


def runs_leftwards(text: str) -> bool:
    kinds = [unicodedata.bidirectional(letter) for letter in text]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def turned_back(boxes: Array, size: Sequence[int], quarter_turns: int) -> tuple[Array, list[int]]:
    """Boxes on a page that was turned anticlockwise, and its size, as they were before."""
    width, height = size
    for _ in range(quarter_turns):
        boxes = np.roll(np.stack([height - boxes[..., 1], boxes[..., 0]], axis=2), 1, axis=1)
        width, height = height, width
    return boxes, [width, height]
