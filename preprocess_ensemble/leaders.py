"""Rows of dots, as in a table of contents. The detector loses the words at their ends."""

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array

_WINDOW, _CONTRAST = 15, 20  # pixels, and grey levels darker than the surroundings
_LARGEST_DOT, _WIDEST_STEP = 7, 21  # pixels
_FEWEST_DOTS = 8
_MOST_INK_ABOVE = 0.05  # more, and the dots are a dot-matrix printer's letters, or a halftone


def without_leaders(pixels: Array) -> Array:
    """With paper in the place of the dots."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    ink = cv2.adaptiveThreshold(
        grey, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, _WINDOW, _CONTRAST
    )
    _, marks, stats, _ = cv2.connectedComponentsWithStats(ink)
    widths, heights = stats[:, 2], stats[:, 3]
    is_dot = (np.maximum(widths, heights) <= _LARGEST_DOT) & (heights <= widths + 1)
    is_dot[0] = False  # the paper
    dots = is_dot.astype(np.uint8).take(np.asarray(marks, np.int32))
    chains = cv2.morphologyEx(dots, cv2.MORPH_CLOSE, np.ones((1, _WIDEST_STEP), np.uint8))
    contours, _ = cv2.findContours(chains, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cleaned = pixels.copy()
    for contour in contours:
        left, top, width, height = cv2.boundingRect(contour)
        if width >= 4 * _FEWEST_DOTS and height <= _LARGEST_DOT + width / 30:
            area = (
                slice(max(0, top - _LARGEST_DOT), top + height + 1),
                slice(left - 1, left + width + 1),
            )
            if left and _is_leader(dots[area], ink[area]):
                round_dots = cv2.dilate(dots[area], np.ones((3, 3), np.uint8)) > 0
                cleaned[area][round_dots] = np.median(pixels[area], axis=(0, 1))
    return cleaned


def _is_leader(dots: Array, ink: Array) -> bool:
    """Many dots at even steps, with little else about them."""
    starts = np.flatnonzero(np.diff(dots.any(axis=0).astype(np.int8)) > 0)
    if len(starts) < _FEWEST_DOTS:
        return False
    steps = np.diff(starts)
    is_even = np.mean(abs(steps - np.median(steps)) <= 1) > 0.8
    is_one_row = cv2.connectedComponents(dots)[0] < 1.2 * len(starts) + 1
    return bool(is_even and is_one_row and (ink - dots).mean() < _MOST_INK_ABOVE)
