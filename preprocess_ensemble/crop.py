"""Cut each box out as an upright line of one height."""

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import sides

LINE_HEIGHT = 48
MAX_LINE_WIDTH = 16384

_VERTICAL = 2.0  # a box this much taller than wide holds text that runs down the page


def crop_lines(page: Array, boxes: Array) -> list[Array]:
    """One `[LINE_HEIGHT, width, 3]` crop a box, each at its own width."""
    widths, heights = (np.rint(side).clip(1).astype(int) for side in sides(boxes))
    return [_crop(page, *line) for line in zip(boxes, widths, heights, strict=True)]


def _crop(page: Array, box: Array, width: int, height: int) -> Array:
    if height >= _VERTICAL * width:
        box, width, height = np.roll(box, -1, axis=0), height, width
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
