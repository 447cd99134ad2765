"""Which way a page's text runs, from its boxes and from how well they read.

A detected box starts at the top left of its text as that is read, whichever way up it stands.
"""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# Pages score over 0.9 the right way up, and under 0.7 upside down.
_CERTAIN, _SURE, _PASSABLE = 0.95, 0.85, 0.75
# A share of the doubt, and no fixed level: Tesseract is far less sure than PaddleOCR either way up.
_CLEARLY_BETTER = 2 / 3
_SAME, _BETTER_LINE = 0.02, 0.05
_LONG = 2  # times as long as it is thick, for a box to show a direction


class Legibility(NamedTuple):
    """On one pass over a page."""

    sureness: float
    """The mean confidence of its lines, by length."""
    quarter_turns: int
    """Anticlockwise, by which most of its lines were turned to be read."""

    @classmethod
    def of(cls, boxes: Array, confidences: Array) -> "Legibility":
        """A confidence is NaN for a line that no model could try, which tells nothing."""
        tried = ~np.isnan(confidences)
        lengths = np.maximum(*sides(boxes[tried]))
        sureness = float(np.average(confidences[tried], weights=lengths)) if lengths.any() else 1.0
        return cls(sureness, main_turns(boxes[tried] if tried.any() else boxes))

    @property
    def is_doubtful(self) -> bool:
        """Whether to try a few lines the other way up."""
        return self.sureness < _SURE

    @property
    def is_passable(self) -> bool:
        """Whether it reads better than a page does upside down."""
        return self.sureness > _PASSABLE

    def is_upside_down(self, flipped_sureness: float) -> bool:
        return 1 - flipped_sureness < _CLEARLY_BETTER * (1 - self.sureness)

    def yields_to(self, second: "Legibility", *, hides_script: bool) -> bool:
        return second.sureness > (_CERTAIN if hides_script else self.sureness - _SAME)


def sides(boxes: Array) -> tuple[Array, Array]:
    across, down = np.linalg.norm(boxes[:, [1, 3]] - boxes[:, :1], axis=2).T
    return across, down


def second_ways(boxes: Array) -> Array:
    """A line that could be either way up has two rows, the likelier first. These are the others."""
    return np.flatnonzero((boxes[1:] == np.roll(boxes[:-1], 2, axis=1)).all(axis=(1, 2))) + 1


def better_ways(boxes: Array, confidences: Array) -> Array:
    """The rows to keep: one for each line."""
    keep = np.ones(len(boxes), bool)
    for row in second_ways(boxes):
        # A way that shows a script which nothing reads yields only to a good reading.
        first, second = confidences[row - 1 : row + 1]
        if np.isnan(first):
            wins = second > _CERTAIN
        elif np.isnan(second):
            wins = first < _PASSABLE
        else:
            wins = second > max(_SURE, first + _BETTER_LINE)
        keep[row - 1 if wins else row] = False
    return np.flatnonzero(keep)


def main_turns(boxes: Array) -> int:
    """The anticlockwise quarter turns that bring most of the text upright."""
    return int(np.bincount(turns_of(boxes), sides(boxes)[0], minlength=4).argmax())


def turned(boxes: Array, quarter_turns: int) -> Array:
    """Anticlockwise about the origin, which is all that their order needs."""
    for _ in range(quarter_turns):
        boxes = boxes[..., ::-1] * [1, -1]
    return boxes


def viewed(boxes: Array) -> Array:
    """The same boxes, each starting at the top left as a viewer sees it."""
    corners = (np.arange(4) - turns_of(boxes)[:, np.newaxis]) % 4
    return np.take_along_axis(boxes, corners[..., np.newaxis], axis=1)


def runs_down(boxes: Array) -> bool:
    """Of boxes as they are viewed."""
    across, down = sides(boxes)
    return bool(down[down >= _LONG * across].sum() > 2 * across[across >= _LONG * down].sum())


def is_ideographic(text: str) -> bool:
    return 3 * sum(unicodedata.east_asian_width(letter) == "W" for letter in text) > len(text)


def runs_leftwards(text: str) -> bool:
    kinds = [unicodedata.bidirectional(letter) for letter in text]
    return kinds.count("R") + kinds.count("AL") > kinds.count("L")


def turned_back(points: Array, size: Sequence[int], quarter_turns: int) -> tuple[Array, list[int]]:
    """Points on a page that was turned anticlockwise, and its size, as they were before."""
    width, height = size
    for _ in range(quarter_turns):
        points = np.stack([height - points[..., 1], points[..., 0]], axis=-1)
        width, height = height, width
    return points, [width, height]


def turns_of(boxes: Array) -> Array:
    """For each box, the anticlockwise quarter turns that bring its text upright."""
    along = boxes[:, 1] - boxes[:, 0]
    turns: Array = np.rint(np.arctan2(along[:, 1], along[:, 0]) / (np.pi / 2)).astype(int) % 4
    return turns
