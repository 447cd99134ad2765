"""Characters so large that a near look sees only their strokes, or nothing."""

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.boxes import sides, thickness
from preprocess_ensemble.ink import cut_out, ink_of
from preprocess_ensemble.look import resized

_ROWS = 200  # at which a box's ink is judged
_GIANT = 0.35  # of the box's height: a mark that is this long is part of its character
_BOLD = 0.06  # likewise, for the width of its strokes
_SAME, _MOST = 0.6, 0.5
_SHADING = 0.15  # the share of the variance that may lie within the two tones
_MOST_LINES_INSIDE = 1


def with_headlines(page: Array, near: Array, far: Array) -> Array:
    """Add each box from afar that holds giant marks, in the place of any boxes on their strokes.

    From afar, a whole paragraph also looks like a character. Its marks are small, so it is no
    headline, and its lines stay.
    """
    for box in far:
        (left, top), (right, bottom) = np.rint([box.min(axis=0), box.max(axis=0)]).astype(int)
        scale = min(1, _ROWS / max(1, min(right - left, bottom - top)))
        pixels = resized(page[top:bottom, left:right], scale)
        if not _has_two_tones(pixels, ink := ink_of(pixels)):
            continue
        giants = _giants(ink)
        places = np.rint((near - (left, top)) * scale).astype(np.int32)
        centres = places.mean(axis=1)
        inside = np.flatnonzero(((centres >= 0) & (centres < ink.shape[::-1])).all(axis=1))
        strokes = [at for at in inside if _is_on(giants, ink, places[at])]
        strokes = [at for at in strokes if _is_large(places[at], ink) or _is_solid(page, near[at])]
        is_giant = giants.sum() > _MOST * ink.sum()
        is_alone = len(inside) - len(strokes) <= _MOST_LINES_INSIDE
        if not (is_giant and (is_alone or _is_bold(giants))):
            continue
        if _covers(places[strokes], giants):
            near = np.delete(near, [at for at in strokes if not _is_large(places[at], ink)], axis=0)
        else:
            near = np.concatenate([np.delete(near, strokes, axis=0), box[np.newaxis]])
    return near


def _has_two_tones(pixels: Array, ink: Array) -> bool:
    """As lettering has, and a picture has not."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    tones = [grey[ink == tone] for tone in (0, 1) if (ink == tone).any()]
    return bool(sum(tone.var() * tone.size for tone in tones) < _SHADING * grey.var() * grey.size)


def _is_bold(giants: Array) -> bool:
    """As a character is, and the rules of a table with text in it are not."""
    return bool(2 * cv2.distanceTransform(giants, cv2.DIST_C, 3).max() > _BOLD * min(giants.shape))


def _is_large(box: Array, ink: Array) -> bool:
    return bool(thickness(box[np.newaxis])[0] > _GIANT * min(ink.shape))


def _is_solid(page: Array, box: Array) -> bool:
    """A stroke is, and a word that is printed on one is not."""
    width, height = np.rint(sides(box[np.newaxis])).ravel().clip(1, 4 * _ROWS).astype(int)
    return bool(cv2.connectedComponents(ink_of(cut_out(page, box, (width, height))))[0] <= 3)


def _giants(ink: Array) -> Array:
    """The long marks, less any that leave the box on two sides, as a frame or a rule does."""
    _, marks, stats, _ = cv2.connectedComponentsWithStats(ink)
    low, size = stats[:, :2], stats[:, 2:4]
    touches = np.sum(low == 0, axis=1) + np.sum(low + size == ink.shape[::-1], axis=1)
    is_giant = (size.max(axis=1) > _GIANT * min(ink.shape)) & (touches < 2)
    is_giant[0] = False  # the paper
    giants: Array = is_giant.astype(np.uint8)[marks]
    return giants


def _is_on(giants: Array, ink: Array, box: Array) -> bool:
    within = _filled(ink.shape, [box])
    return bool((giants & within).sum() >= _MOST * (ink & within).sum())


def _covers(boxes: Array, giants: Array) -> bool:
    """Whether the near look has the characters whole: in boxes as high as they are."""
    _, _, width, height = cv2.boundingRect(giants)
    whole = boxes[thickness(boxes) > _SAME * min(width, height)]
    return bool((giants & _filled(giants.shape, list(whole))).sum() > 0.9 * giants.sum())


def _filled(shape: tuple[int, ...], boxes: list[Array]) -> Array:
    mask = np.zeros(shape, np.uint8)
    for box in boxes:
        cv2.fillConvexPoly(mask, box, (1,))
    return mask
