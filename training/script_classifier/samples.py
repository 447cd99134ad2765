"""An endless, seeded stream of labelled crops."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from postprocess_ensemble.script import MIRRORED, UNKNOWN
from router_bls.ocr.networks.scripts import BASE_SCRIPTS, SCRIPTS
from router_bls.protocol.tensors import Array
from training.script_classifier.alphabets import NAMED, UNNAMED
from training.script_classifier.degrade import boxed, scanned
from training.script_classifier.fonts import Fonts
from training.script_classifier.junk import junk
from training.script_classifier.render import Line, render
from training.script_classifier.words import Words

# Latin has the most forms, and must almost never be taken for anything else.
_SHARES = {
    "latin": 35,
    "chinese": 10,
    "symbols": 1,
    "cyrillic": 7.5,
    "greek": 5.5,
    "korean": 6,
    "arabic": 4,
    "devanagari": 3,
    "thai": 4.5,
    "vietnamese": 8,
    "invented": 3,
    **dict.fromkeys(NAMED.values(), 2.2),
    **{code: 14 * times / len(UNNAMED) for code, times in Counter(UNNAMED).items()},
}
_LABELS = {code: name for name, code in NAMED.items()} | {name: name for name in SCRIPTS}
_JUNK, _MIRRORED = 0.03, 0.09
_SHOWS_ITS_SIDE = 2  # times as wide as high: a shorter word may look the same in a mirror
_WORD_COUNTS = (1, 1, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5, 7, 16)

Lines = list[tuple[str, Line]]


class Sample(NamedTuple):
    grey: Array
    script: str
    words: list[tuple[float, float, str]]
    """Where each starts and ends, from 0 to 1, and its script."""
    is_mixed: bool = False
    """Whether it has two scripts, not counting Latin."""
    is_upside_down: bool = False


def rendered(sources: Path, count: int, seed: int, *, held_out: bool) -> Lines:
    """Clean lines, each with its kind. Drawing is slow, so each gives many samples."""
    rng = random.Random(seed)
    fonts, words = Fonts(sources, held_out=held_out), Words(sources)
    shares = {k: share for k, share in _SHARES.items() if k == "invented" or fonts.families(k)}
    kinds = rng.choices(list(shares), list(shares.values()), k=count)
    return [(kind, render(kind, fonts, words, rng)) for kind in kinds]


def samples(lines: Lines, seed: str, counts: Sequence[int] = _WORD_COUNTS) -> Iterator[Sample]:
    """Each has one of `counts` of a line's words."""
    rng = random.Random(seed)
    while True:
        if rng.random() < _JUNK:
            yield Sample(scanned(junk(rng), rng, harsh=rng.random() < 0.5), "latin", [])
        else:
            yield _sample(*rng.choice(lines), counts, rng)


def _sample(kind: str, line: Line, counts: Sequence[int], rng: random.Random) -> Sample:
    count = min(rng.choice(counts), len(line.words))
    first = rng.randint(0, len(line.words) - count)
    spans = line.words[first : first + count]
    left, right = spans[0].left, spans[-1].right
    ink, start, end = boxed(line.ink, left, right, rng)
    scale = (end - start) / (right - left)
    labels = [_LABELS.get(span.script, UNKNOWN) for span in spans]
    words = [
        (start + (span.left - left) * scale, start + (span.right - left) * scale, label)
        for span, label in zip(spans, labels, strict=True)
    ]
    others = [label for label in labels if label not in BASE_SCRIPTS]
    script = max(others, key=others.count) if others else min(labels)  # Chinese before Latin
    is_mixed = len(set(labels) - {"latin"}) > 1
    # Only base lines are made illegible, so that what cannot be made out stays with the base.
    is_base = not others and kind in (*BASE_SCRIPTS, "symbols")
    is_long = kind != "symbols" and ink.shape[1] > _SHOWS_ITS_SIDE * len(ink)
    if is_long and rng.random() < _MIRRORED:
        script, is_base, is_mixed = script if script == UNKNOWN else MIRRORED, False, False
        ink = np.ascontiguousarray(ink[:, ::-1])
        words = [(1 - end, 1 - start, script) for start, end, _ in words]
    # Nothing tells which way up a mirrored line or an unknown script is, so they come either way.
    if is_upside_down := rng.random() < (0.35 if script in (MIRRORED, UNKNOWN) else 0.14):
        ink = np.ascontiguousarray(ink[::-1, ::-1])
        words = [(1 - end, 1 - start, label) for start, end, label in words]
    if is_base and ink.shape[1] < 2 * len(ink) and rng.random() < 0.15:
        ink, words = np.ascontiguousarray(np.rot90(ink)), []  # too square to have been turned
    elif is_base and rng.random() < 0.02:
        ink, words = np.vstack([ink, np.roll(ink, ink.shape[1] // 3, axis=1)]), []  # two lines
    elif is_base and rng.random() < 0.03:  # cut through, by a fold or by the edge of the page
        kept = round(len(ink) * rng.uniform(0.4, 0.65))
        ink, words = np.ascontiguousarray(rng.choice((ink[:kept], ink[-kept:]))), []
    grey = scanned(ink, rng, harsh=is_base and rng.random() < 0.15)
    return Sample(grey, script, words, is_mixed, is_upside_down)
