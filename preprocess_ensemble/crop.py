"""Cut each box out as an upright line of one height."""

from collections.abc import Sequence

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import sides
from preprocess_ensemble.ink import cut_out

LINE_HEIGHT = 48
MAX_LINE_WIDTH = 16384

_LONGEST_WARP = 32000
_SAMPLE_LINES, _SAMPLE_WIDTH = 3, 640


def crop_lines(page: Array, boxes: Array) -> list[Array]:
    """One `[LINE_HEIGHT, width, 3]` crop a box, each at its own width.

    A box's first corner becomes the top left of its crop.
    """
    widths, heights = (np.rint(side).clip(1).astype(int) for side in sides(boxes))
    return [_crop(page, *line) for line in zip(boxes, widths, heights, strict=True)]


def sample_of(crops: Sequence[Array]) -> Array:
    """The middles of the longest lines, at one width: enough to tell which way up a page is."""
    longest = sorted(crops, key=lambda crop: -crop.shape[1])[:_SAMPLE_LINES]
    if not longest:
        return np.zeros((0, LINE_HEIGHT, 0, 3), np.uint8)
    width = min(_SAMPLE_WIDTH, longest[0].shape[1])
    middles = (
        crop[:, (crop.shape[1] - width) // 2 :] for crop in longest if crop.shape[1] >= width
    )
    return np.stack([middle[:, :width] for middle in middles])


def _crop(page: Array, box: Array, width: int, height: int) -> Array:
    # OpenCV warps nothing with a side past 32,767, so it is given only the line's surroundings.
    left, top = corner = np.maximum(box.min(axis=0) - 2, 0).astype(int)
    right, bottom = box.max(axis=0).astype(int) + 3
    page, box = page[top:bottom, left:right], box - corner
    if (shrink := max(page.shape) / _LONGEST_WARP) > 1:
        smaller = np.maximum(np.divide(page.shape[1::-1], shrink), 1).astype(int)
        box = box * smaller / page.shape[1::-1]
        page = cv2.resize(page, tuple(smaller), interpolation=cv2.INTER_AREA)
    # Warping samples without averaging, so tall lines are cut at their own size and then shrunk.
    scale = max(1.0, LINE_HEIGHT / height)
    size = min(max(1, round(width * scale)), MAX_LINE_WIDTH), round(height * scale)
    line = cut_out(page, box, size)
    final = min(max(1, round(width * LINE_HEIGHT / height)), MAX_LINE_WIDTH), LINE_HEIGHT
    return line if size == final else cv2.resize(line, final, interpolation=cv2.INTER_AREA)
