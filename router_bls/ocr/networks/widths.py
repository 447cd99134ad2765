"""The few widths at which lines are read.

A line is scaled to the nearest of them, never padded to a neighbour's width, so its text depends
on that line alone. A long line is read through overlapping windows. So the shapes are few: a CPU
keeps kernels for each one that it has met, and a GPU captures them all at load and finds batches.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from router_bls.protocol.tensors import Array

WIDTHS = (48, 64, 80, 96, 112, 128, 152, 176, 208, 240, 280, 320, 368, 424, 488, 560, 640, 736,
          848, 976, 1120, 1280, 1472)  # fmt: skip
OVERLAP = 128
_HALFWAYS = [sum(pair) / 2 for pair in pairwise(WIDTHS)]
_SHARED_STEPS = OVERLAP // 8  # a recogniser predicts once for every 8 columns


def plan_windows(width: float) -> tuple[int, int]:
    """How many windows a line needs, and the width of each."""
    count = max(1, math.ceil((width - OVERLAP) / (WIDTHS[-1] - OVERLAP)))
    ideal = (width + (count - 1) * OVERLAP) / count
    return count, WIDTHS[bisect_left(_HALFWAYS, ideal)]


def join_windows(windows: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """One line's classes and probabilities from those of its windows.

    Two windows may place a character a step apart, so they are joined where both see the same
    one, or else where both see a blank.
    """
    classes, probabilities = windows[0]
    off_centre = np.abs(np.arange(_SHARED_STEPS) - _SHARED_STEPS // 2)
    for next_classes, next_probabilities in windows[1:]:
        ours, theirs = classes[-_SHARED_STEPS:], next_classes[:_SHARED_STEPS]
        cost = off_centre + _SHARED_STEPS * (ours != theirs) + _SHARED_STEPS // 2 * (ours == 0)
        seam = int(cost.argmin())
        keep = len(classes) - _SHARED_STEPS + seam
        classes = np.concatenate([classes[:keep], next_classes[seam:]])
        probabilities = np.concatenate([probabilities[:keep], next_probabilities[seam:]])
    return classes, probabilities
