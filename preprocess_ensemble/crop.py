"""Cut each box out as an upright line of one height."""

from collections.abc import Sequence

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import sides

LINE_HEIGHT = 48
MAX_LINE_WIDTH = 16384

# A box this much taller than wide holds text that runs down the page. Among such boxes, so does
# one of only two characters.
_VERTICAL, _VERTICAL_TOO = 2.0, 1.4
_LONGEST_WARP = 32000
_SAMPLE_LINES, _SAMPLE_WIDTH = 3, 640


def crop_lines(page: Array, boxes: Array) -> list[Array]:
    """One `[LINE_HEIGHT, width, 3]` crop a box, each at its own width."""
    widths, heights = (np.rint(side).clip(1).astype(int) for side in sides(boxes))
    tall = heights >= _VERTICAL * widths
    if tall.sum() > max(1, len(boxes) / 2):
        tall = heights >= _VERTICAL_TOO * widths
    return [
        _crop(page, np.roll(box, -1, axis=0), height, width)
        if turn
        else _crop(page, box, width, height)
        for box, width, height, turn in zip(boxes, widths, heights, tall, strict=True)
    ]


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
    along, down = (box[1] - box[0]) / size[0], (box[3] - box[0]) / size[1]
    origin = box[0] + (along + down) / 2 - 0.5
    line = cv2.warpAffine(
        page,
        np.column_stack([along, down, origin]),
        size,
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    final = min(max(1, round(width * LINE_HEIGHT / height)), MAX_LINE_WIDTH), LINE_HEIGHT
    return line if size == final else cv2.resize(line, final, interpolation=cv2.INTER_AREA)
