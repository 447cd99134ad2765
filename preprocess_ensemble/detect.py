"""Find text lines at the lowest resolution that shows them."""

import math
from collections.abc import Callable, Iterator

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import Thresholds, boxes_from_map, sides

TextMap = Callable[[Array], Array]

_GRID = 32  # the detector takes sides in multiples of this
_AREA = 960 * 960  # enough for an ordinary page; the cost is proportional to it
_SHORT_SIDE = 640  # a long page is not shrunk to less than this across
_MAX_AREA = 24 * _AREA
_TILE_AREA, _OVERLAP = 1088 * 1088, 128  # bound the detector's memory
_SMALL_PRINT, _CLEAR_PRINT = 9, 16  # line heights, in the detector's pixels


def find_lines(page: Array, text_map: TextMap, thresholds: Thresholds) -> Array:
    """Boxes in the page's pixels. `text_map` gives each pixel's probability of being text."""
    height, width = page.shape[:2]
    largest = min(1.0, math.sqrt(_MAX_AREA / (height * width)))
    scale = max(math.sqrt(_AREA / (height * width)), _SHORT_SIDE / min(height, width))
    scale = min(scale, largest)
    boxes = _find_at(scale, page, text_map, thresholds)
    if len(boxes):
        line_height = float(np.median(np.minimum(*sides(boxes))))
        closer = min(_CLEAR_PRINT / line_height, largest)
        if line_height * scale < _SMALL_PRINT and closer > 1.2 * scale:
            boxes = _find_at(closer, page, text_map, thresholds)
    return boxes


def _find_at(scale: float, page: Array, text_map: TextMap, thresholds: Thresholds) -> Array:
    size = np.array(page.shape[1::-1])
    scaled = np.rint(size * scale).clip(1).astype(int)
    padded = -(-scaled // _GRID) * _GRID
    pixels = _shrink(page, *scaled)
    right, below = padded - scaled
    pixels = cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_CONSTANT, value=_paper(page))
    boxes = boxes_from_map(_tiled(pixels, text_map)[: scaled[1], : scaled[0]], thresholds)
    return np.asarray((boxes * size / scaled).clip(0, size), np.float32)


def _shrink(page: Array, width: int, height: int) -> Array:
    # Halving averages every pixel, as INTER_AREA does, in a fraction of the time.
    while page.shape[1] >= 2 * width and page.shape[0] >= 2 * height:
        page = cv2.resize(page, (page.shape[1] // 2, page.shape[0] // 2))
    return cv2.resize(page, (width, height))


def _paper(page: Array) -> list[float]:
    """The colour along the right and bottom edges, so that padding adds no edge of its own."""
    return list(map(float, np.median(np.concatenate([page[-1], page[:, -1]]), axis=0)))


def _tiled(pixels: Array, text_map: TextMap) -> Array:
    """Tiles are joined before boxes are drawn, so no line is cut or doubled at a seam."""
    height, width = pixels.shape[:2]
    longest = _TILE_AREA // min(height, width, math.isqrt(_TILE_AREA))
    joined = np.empty((height, width), np.float32)
    for rows, first_row in _spans(height, longest):
        for columns, first_column in _spans(width, longest):
            tile = pixels[rows, columns]
            found = cv2.resize(text_map(np.ascontiguousarray(tile)), tile.shape[1::-1])
            joined[rows, columns][first_row:, first_column:] = found[first_row:, first_column:]
    return joined


def _spans(length: int, longest: int) -> Iterator[tuple[slice, int]]:
    """Overlapping spans of about one size, each with the offset from which it is trusted."""
    count = max(1, math.ceil((length - _OVERLAP) / (longest - _OVERLAP)))
    stride = math.ceil((length - _OVERLAP) / count / _GRID) * _GRID
    for index in range(count):
        yield slice(index * stride, (index + 1) * stride + _OVERLAP), index and _OVERLAP // 2
