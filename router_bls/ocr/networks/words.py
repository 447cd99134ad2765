"""From the words that Tesseract's languages read on one line to that line's text."""

import unicodedata
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from router_bls.ocr.networks.bidi import has_right_to_left, logical_order, mirrored
from router_bls.ocr.networks.word_boxes import Span

_SURE = 0.9  # a word that is read this surely stays
_CREDIBLE = 0.75  # English is less sure than this of nearly all that it makes of another script


class Word(NamedTuple):
    """A word, or in a script without spaces a few letters."""

    left: int
    right: int
    text: str
    """Its glyphs from left to right, whichever way the script runs."""
    follows_space: bool
    confidence: float


def as_they_stand(words: Sequence[Word]) -> list[Word]:
    """One language's words from the left, as they look on the page."""
    if any(has_right_to_left(word.text) for word in words):
        # Such a language gives a bracket's meaning, and not its shape.
        words = [word._replace(text=mirrored(word.text)) for word in sorted(words)]
    # Tesseract often stretches one word's box to the end of the line.
    trimmed = [a._replace(right=min(a.right, max(a.left, b.left))) for a, b in pairwise(words)]
    return [*trimmed, *words[-1:]]


def is_sure(words: Sequence[Word]) -> bool:
    """Whether another language has nothing to add."""
    return bool(words) and all(word.confidence >= _SURE for word in words)


def merged(words: Sequence[Word], others: Sequence[Word]) -> list[Word]:
    """`words`, with those of a second language wherever it is the surer of the two.

    Tesseract can do this itself, but it favours the shorter text, and so turns good Korean and
    Arabic words into a few Latin letters.
    """
    line = list(words)
    for other in others:
        if other.confidence < _CREDIBLE or sum(map(str.isalnum, other.text)) < 2:
            continue
        rivals = [word for word in words if _overlap(word, other)]
        if confidence_of(rivals) < min(_SURE, other.confidence):
            line = [word for word in line if word not in rivals]
            after = (at for at, word in enumerate(line) if _middle(word) > _middle(other))
            line.insert(next(after, len(line)), other)
    return line


def confidence_of(words: Sequence[Word]) -> float:
    """The mean, by length, or zero for none."""
    lengths = [len(word.text) for word in words]
    return float(np.average([word.confidence for word in words], weights=lengths)) if words else 0


def text_of(words: Sequence[Word]) -> str:
    """As it is typed."""
    visual = "".join(f" {word.text}" if word.follows_space else word.text for word in words)
    return _composed(logical_order(visual.strip()))


def spans_between_spaces(words: Sequence[Word]) -> list[Span]:
    """The pieces of each word joined. Tesseract's edges are rough, so these stay inside them."""
    spans: list[Span] = []
    for word in words:
        inset = (word.right - word.left) / len(word.text) / 2
        span = Span(word.text, word.left + inset, word.right - inset)
        if spans and not word.follows_space:
            before = spans.pop()
            span = Span(before.text + span.text, before.first, span.last)
        spans.append(span)
    return [span._replace(text=_composed(span.text)) for span in spans]


def _composed(text: str) -> str:
    """Tesseract gives Thai's sara am in two pieces, and a micro sign for mu."""
    text = unicodedata.normalize("NFC", text)
    return text.replace("\u0e4d\u0e32", "\u0e33").replace("\u00b5", "\u03bc")


def _middle(word: Word) -> float:
    return (word.left + word.right) / 2


def _overlap(a: Word, b: Word) -> bool:
    return a.left <= _middle(b) <= a.right or b.left <= _middle(a) <= b.right
