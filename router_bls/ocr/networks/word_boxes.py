"""From where a recogniser saw each word to a box that hugs its ink."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from preprocess_ensemble.ink import ink_of
from router_bls.ocr.networks.bidi import has_right_to_left, logical_order
from router_bls.protocol.tensors import Array

_UNSPACED = "\u3001-\u30ff\u3400-\u9fff\uff01-\uff60"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_REACH = 0.6  # how far a character's ink may lie from where it was seen, in line heights
_RULE = 3  # a level stroke this many line heights long is no part of a letter

WordBox = tuple[str, float, float, float, float]
"""A word, and its left, top, right and bottom as shares of the crop's width and height."""


class Span(NamedTuple):
    """A word as it stands on the line, with a column in its first character and one in its last."""

    text: str
    first: float
    last: float


def spans_of(characters: Sequence[str], columns: Sequence[float]) -> list[Span]:
    """From each class that was read, and the column at which it was."""
    places = np.repeat(columns, [len(text) for text in characters])
    found = _WORD.finditer("".join(characters))
    return [Span(word[0], places[word.start()], places[word.end() - 1]) for word in found]


def word_boxes(crop: Array, text: str, spans: Sequence[Span]) -> list[WordBox]:
    """In the order of `text`, from spans that run from the left."""
    if not spans:
        return []
    ink = _ink(crop)
    height, width = ink.shape
    profile = ink.sum(axis=0)
    cuts = [0, *(_cut(profile, a.last, b.first) for a, b in pairwise(spans)), width]
    cuts = np.maximum.accumulate(cuts).tolist()
    boxes = []
    for span, (before, after) in zip(spans, pairwise(cuts), strict=True):
        start = min(max(before, round(span.first - _REACH * height)), width - 1)
        stop = max(min(after, round(span.last + _REACH * height)), start + 1)
        x, y, across, down = cv2.boundingRect(ink[:, start:stop])
        edges = (start + x, y, start + x + across, y + down) if across else (start, 0, stop, height)
        left, top, right, bottom = np.divide(edges, (width, height) * 2).round(5).tolist()
        boxes.append((span.text, left, top, right, bottom))
    return _in_order_of(text, boxes) if has_right_to_left(text) else boxes


def _ink(crop: Array) -> Array:
    """Ones for the line's own ink, less rules and what reaches in from the lines beside it."""
    ink = ink_of(crop)
    height = len(ink)
    rule = np.ones((1, _RULE * height + 1), np.uint8)
    level = cv2.morphologyEx(ink, cv2.MORPH_OPEN, rule, borderValue=(0,))
    level[height // 5 : height // 2] = 0  # from which Devanagari hangs
    _, parts, stats, _ = cv2.connectedComponentsWithStats(ink - level)
    top, bottom = stats[:, 1], stats[:, 1] + stats[:, 3]
    from_above = (top == 0) & (bottom < 0.35 * height)
    from_below = (bottom == height) & (top > 0.65 * height)
    upright_rule = (top == 0) & (bottom == height) & (stats[:, 2] < height / 6)
    is_own = ~(from_above | from_below | upright_rule)
    is_own[0] = False  # the paper
    own: Array = is_own.astype(np.uint8)[parts]
    return own


def _cut(profile: Array, left: float, right: float) -> int:
    """The middle of the widest of the emptiest stretches between two columns."""
    start = min(max(0, round(left)), len(profile) - 1)
    between = profile[start : max(start, round(right)) + 1]
    edges = np.flatnonzero(np.diff(between == between.min(), prepend=False, append=False))
    stretches = edges.reshape(-1, 2)
    return start + int(stretches[np.diff(stretches).argmax()].mean())


def _in_order_of(text: str, boxes: Sequence[WordBox]) -> list[WordBox]:
    """Each typed word takes the box with its letters, the rightmost first."""
    unused, typed = list(reversed(boxes)), []
    for word in _WORD.findall(text):
        alike = [box for box in unused if _letters(box[0]) == _letters(word)]
        if alike:
            unused.remove(alike[0])
            typed.append((word, *alike[0][1:]))
    return typed + [(logical_order(box[0]), *box[1:]) for box in unused]


def _letters(word: str) -> list[str]:
    return sorted(filter(str.isalnum, word))
