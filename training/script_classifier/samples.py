"""An endless, seeded stream of labelled crops."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from router_bls.ocr.networks.scripts import OTHER_SCRIPTS
from router_bls.protocol.tensors import Array
from training.script_classifier.degrade import boxed, scanned
from training.script_classifier.fonts import Fonts
from training.script_classifier.junk import junk
from training.script_classifier.render import Line, render
from training.script_classifier.words import Words

# Latin has the most forms, and must almost never be taken for anything else.
_SHARES = {
    "latin": 36,
    "chinese": 13,
    "symbols": 1,
    "cyrillic": 11,
    "greek": 8,
    "korean": 7,
    "arabic": 6,
    "devanagari": 4,
    "thai": 6,
    "vietnamese": 8,
}
_JUNK = 0.03
_WORD_COUNTS = (1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 7, 16)

Lines = list[tuple[str, Line]]


class Sample(NamedTuple):
    grey: Array
    script: str
    words: list[tuple[float, float, str]]
    """Where each starts and ends, from 0 to 1, and its script."""


def rendered(sources: Path, count: int, seed: int, *, held_out: bool) -> Lines:
    """Clean lines, each with its kind. Drawing is slow, so each gives many samples."""
    rng = random.Random(seed)
    fonts, words = Fonts(sources, held_out=held_out), Words(sources)
    shares = {kind: share for kind, share in _SHARES.items() if fonts.families(kind)}
    kinds = rng.choices(list(shares), list(shares.values()), k=count)
    return [(kind, render(kind, fonts, words, rng)) for kind in kinds]


def samples(lines: Lines, seed: str) -> Iterator[Sample]:
    rng = random.Random(seed)
    while True:
        if rng.random() < _JUNK:
            yield Sample(scanned(junk(rng), rng, harsh=rng.random() < 0.5), "latin", [])
        else:
            yield _sample(*rng.choice(lines), rng)


def _sample(kind: str, line: Line, rng: random.Random) -> Sample:
    count = min(rng.choice(_WORD_COUNTS), len(line.words))
    first = rng.randint(0, len(line.words) - count)
    spans = line.words[first : first + count]
    left, right = spans[0].left, spans[-1].right
    ink, start, end = boxed(line.ink, left, right, rng)
    scale = (end - start) / (right - left)
    words = [
        (start + (span.left - left) * scale, start + (span.right - left) * scale, span.script)
        for span in spans
    ]
    script = kind if any(span.script == kind for span in spans) else "latin"
    # Only base lines are made illegible, so that what cannot be made out stays with the base.
    is_base = kind not in OTHER_SCRIPTS
    if rng.random() < (0.16 if is_base else 0.07):
        ink = np.ascontiguousarray(ink[::-1, ::-1])
        words = [(1 - end, 1 - start, script) for start, end, script in words]
    if is_base and ink.shape[1] < 2 * len(ink) and rng.random() < 0.15:
        ink, words = np.ascontiguousarray(np.rot90(ink)), []  # too square to have been turned
    elif is_base and rng.random() < 0.02:
        ink, words = np.vstack([ink, np.roll(ink, ink.shape[1] // 3, axis=1)]), []  # two lines
    elif is_base and rng.random() < 0.03:  # cut through, by a fold or by the edge of the page
        kept = round(len(ink) * rng.uniform(0.4, 0.65))
        ink, words = np.ascontiguousarray(rng.choice((ink[:kept], ink[-kept:]))), []
    return Sample(scanned(ink, rng, harsh=is_base and rng.random() < 0.15), script, words)
