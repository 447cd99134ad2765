"""A grey line as our own small networks take it."""

import cv2
import numpy as np

from preprocess_ensemble.arrays import Array

_FAINTEST = 4.0  # grey levels; keeps the grain of blank paper from being amplified into strokes
_INK, _MARGIN = 0.8, 8  # a level of an evened line; and rows that the next lines may reach into


def evened(grey: Array) -> Array:
    """Of even contrast, with paper at zero and positive ink."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(grey))
    edges = np.sort(grey[[0, -1]], axis=None, kind="stable")  # np.median takes five times as long
    paper = (int(edges[grey.shape[1] - 1]) + int(edges[grey.shape[1]])) / 2
    gain = (-1 if paper >= mean else 1) / (deviation + _FAINTEST)
    return (grey.astype(np.float32) - paper) * gain


def inked_columns(crop: Array) -> Array:
    """The indices of those in a BGR line crop."""
    return np.flatnonzero(evened(crop[..., 1])[_MARGIN:-_MARGIN].max(axis=0) > _INK)
