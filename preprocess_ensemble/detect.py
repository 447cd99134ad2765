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
_THIN, _MAX_ZOOM = 32, 2  # a strip is enlarged towards this many pixels across
_FROM_AFAR = 48  # pixels across
_PATCH, _FEWEST_PATCHES = 16, 20
_BEND, _STRIPED = 24, 100  # grey levels down the page, and a share of a patch out of 255
_TILE_AREA, _OVERLAP = 1088 * 1088, 128  # bound the detector's memory
_SMALL_PRINT, _CLEAR_PRINT = 9, 16  # line heights, in the detector's pixels


def is_large(page: Array) -> bool:
    """Whether it takes several times as long as an ordinary page."""
    height, width = page.shape[:2]
    return bool(
        height * width > _MAX_AREA / 2 or height * width * _scales(page)[0] ** 2 > 3 * _AREA
    )


def _scales(page: Array) -> tuple[float, float]:
    """For the first look, and the most for any."""
    height, width = page.shape[:2]
    largest = min(_MAX_ZOOM, math.sqrt(_MAX_AREA / (height * width)))
    scale = max(math.sqrt(_AREA / (height * width)), _SHORT_SIDE / min(height, width))
    return min(scale, max(1, _THIN / min(height, width)), largest), largest


def find_lines(page: Array, text_map: TextMap, thresholds: Thresholds) -> Array:
    """Boxes in the page's pixels. `text_map` gives each pixel's probability of being text."""
    scale, largest = _scales(page)
    pixels = _resized(page, scale)
    boxes = _find_in(pixels, page, text_map, thresholds)
    closer = min(_closer_scale(pixels, boxes * scale) * scale, largest)
    if closer > 1.2 * scale:
        boxes = _find_in(_resized(page, closer), page, text_map, thresholds)
    across = min(page.shape[:2])
    if across > 2 * _FROM_AFAR and (not len(boxes) or _heights(boxes).max() > across / 4):
        # Of a character that fills the page, the detector sees only strokes.
        far = _find_in(_resized(page, _FROM_AFAR / across), page, text_map, thresholds)
        huge = far[_heights(far) > across / 2]
        centres = boxes.mean(axis=1)[:, np.newaxis]
        inside = (huge.min(axis=1) <= centres) & (centres <= huge.max(axis=1))
        boxes = np.concatenate([huge, boxes[~inside.all(axis=2).any(axis=1)]])
    return boxes


def _closer_scale(pixels: Array, boxes: Array) -> float:
    """How much to enlarge for a second look, if the print is too small for this one."""
    if len(boxes) and (line_height := float(np.median(_heights(boxes)))) < _SMALL_PRINT:
        return _CLEAR_PRINT / line_height
    # Smaller still, it gets no boxes or one for a whole block, and shows only as fine stripes.
    size = max(1, pixels.shape[1] // _PATCH), max(1, pixels.shape[0] // _PATCH)
    bends = cv2.convertScaleAbs(cv2.Sobel(pixels[..., 1], cv2.CV_16S, 0, 2, ksize=1))
    _, sharp = cv2.threshold(bends, _BEND, 255, cv2.THRESH_BINARY)
    striped = cv2.resize(sharp, size, interpolation=cv2.INTER_AREA) > _STRIPED
    boxed = np.zeros(striped.shape, np.uint8)
    lines = boxes[_heights(boxes) < 3 * _PATCH]
    for box in np.rint(lines / pixels.shape[1::-1] * size - 0.5).astype(np.int32):
        cv2.fillConvexPoly(boxed, box, (1,))
    missed = np.count_nonzero(striped & (boxed == 0))
    return 2 if missed > max(_FEWEST_PATCHES, np.count_nonzero(boxed)) else 1


def _heights(boxes: Array) -> Array:
    return np.minimum(*sides(boxes))


def _find_in(pixels: Array, page: Array, text_map: TextMap, thresholds: Thresholds) -> Array:
    size, scaled = np.array(page.shape[1::-1]), np.array(pixels.shape[1::-1])
    # The detector misses text that fills a small image from edge to edge.
    margin = _GRID if min(scaled) < 4 * _GRID else 0
    right, below = margin + -scaled % _GRID
    pixels = cv2.copyMakeBorder(
        pixels,
        margin,
        below,
        margin,
        right,
        cv2.BORDER_CONSTANT,
        value=_paper(page),
    )
    found = _tiled(pixels, text_map)[margin:, margin:][: scaled[1], : scaled[0]]
    boxes = boxes_from_map(found, thresholds)
    return np.asarray((boxes * size / scaled).clip(0, size), np.float32)


def _resized(page: Array, scale: float) -> Array:
    height, width = (max(1, round(side * scale)) for side in page.shape[:2])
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
