"""From a detector's map of text probability to boxes."""

from dataclasses import dataclass

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array

_THINNEST = 2  # between the centres of the outermost pixels


@dataclass(frozen=True)
class Thresholds:
    pixel: float
    box: float
    unclip_ratio: float


def boxes_from_map(text_map: Array, thresholds: Thresholds) -> Array:
    """Tilted rectangles in the map's pixels, each clockwise from its top left corner."""
    mask = (text_map > thresholds.pixel).astype(np.uint8)
    contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    boxes = []
    for contour in contours:
        centre, (width, height), angle = rectangle = cv2.minAreaRect(contour)
        if min(width, height) < _THINNEST:
            continue
        if _mean_inside(text_map, cv2.boxPoints(rectangle)) < thresholds.box:
            continue
        # The detector marks a shrunken core of each line; grow it back by the same rule.
        margin = thresholds.unclip_ratio * width * height / (width + height)
        boxes.append(_clockwise(cv2.boxPoints((centre, (width + margin, height + margin), angle))))
    return np.array(boxes, np.float32).reshape(-1, 4, 2) + 0.5  # a pixel's centre


def sides(boxes: Array) -> tuple[Array, Array]:
    """The width and height of each box."""
    return (
        np.linalg.norm(boxes[:, 1] - boxes[:, 0], axis=1),
        np.linalg.norm(boxes[:, 3] - boxes[:, 0], axis=1),
    )


def _mean_inside(text_map: Array, corners: Array) -> float:
    points = np.rint(corners).astype(np.int32)
    left, top = points.min(axis=0).clip(0)
    right, bottom = points.max(axis=0) + 1
    window = text_map[top:bottom, left:right]
    inside = np.zeros(window.shape, np.uint8)
    cv2.fillConvexPoly(inside, points - np.array([left, top], np.int32), (1,))
    return float(cv2.mean(window, inside)[0])


def _clockwise(corners: Array) -> Array:
    """Start clockwise corners at the edge that points most nearly to the right."""
    edges = np.roll(corners, -1, axis=0) - corners
    first = np.argmax(edges[:, 0] / np.linalg.norm(edges, axis=1))
    return np.roll(corners, -first, axis=0)
