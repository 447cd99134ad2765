"""From a recogniser's classes to text."""

import re
from collections.abc import Sequence

import numpy as np

from router_bls.ocr.networks.bidi import logical_order
from router_bls.ocr.networks.contrast import inked_columns
from router_bls.ocr.networks.widths import WIDTHS
from router_bls.protocol.tensors import Array

LEFT_OUT = "\ufffd"
"""Ends the text of a Latin-only model that has left out a Chinese character."""

# ASCII, Latin letters with accents, punctuation, currency signs and signs such as the trade mark.
_LATIN = re.compile(r"[ -\u024f\u1e00-\u1eff\u2010-\u205e\u20a0-\u20bf\u2100-\u214f\u2212]*")
_CROWDED = re.compile(r"(\d)(?:\1\1|(?:\1|\0){3,}\1)")
_LETTERS = re.compile(r"(?!\d\d)[0-9A-Za-z\u00c0-\u024f]{2}")  # a number is never parted
_SURE_BLANK = 0.9
_SPACE, _SPACE_RATIO = 21, 2.5  # columns, times the blank's probability; and times the usual gap


def is_latin(text: str) -> bool:
    return bool(_LATIN.fullmatch(text))


def latin_classes(alphabet: Sequence[str]) -> list[int]:
    """The classes that a Latin-only model keeps, the blank included.

    The commonest Chinese characters stay too, or it would read one between digits as a sure digit.
    """
    common = (b"\xb0" <= text.encode("gb2312", "ignore") < b"\xd8" for text in alphabet)
    return [at for at, is_common in enumerate(common) if is_common or is_latin(alphabet[at])]


def character_steps(classes: Array) -> Array:
    """Greedy CTC: the steps that are left once repeats are merged and blanks dropped."""
    return np.flatnonzero((classes != 0) & (classes != np.append(0, classes[:-1])))


def with_lost_spaces(
    classes: Array, probabilities: Array, crop: Array, alphabet: Sequence[str]
) -> tuple[Array, Array]:
    """A space can lose narrowly to the blank. Where bare paper bears it out, it is put back."""
    steps = character_steps(classes)
    unsure = np.flatnonzero((classes == 0) & (probabilities < _SURE_BLANK))
    between = {
        after: step
        for step, after in zip(unsure, np.searchsorted(steps, unsure).tolist(), strict=True)
        if 0 < after < len(steps)
        and _LETTERS.fullmatch("".join(alphabet[at] for at in classes[steps[after - 1 :][:2]]))
    }
    if not between:
        return classes, probabilities
    inked = inked_columns(crop)
    bare, gaps = np.diff(inked) - 1, np.zeros(len(steps) + 1, int)  # the widest before a letter
    columns = (steps + 0.5) * max(crop.shape[1], WIDTHS[0]) / len(classes)
    np.maximum.at(gaps, np.searchsorted(columns, inked[:-1] + bare / 2), bare)
    usual, is_lost = np.sort(gaps[1:-1])[len(steps) // 2 - 1], np.zeros(len(classes), bool)
    for after, step in between.items():
        is_lost[step] = gaps[after] >= max(_SPACE * probabilities[step], _SPACE_RATIO * usual)
    return np.where(is_lost, len(alphabet) - 1, classes), np.where(is_lost, 1, probabilities)


def decode(classes: Array, probabilities: Array, alphabet: Sequence[str]) -> tuple[str, float]:
    """The text, and the mean probability of its characters."""
    kept = character_steps(classes)
    text = "".join(alphabet[index] for index in classes[kept].tolist()).strip()
    return (logical_order(text), float(probabilities[kept].mean())) if text else ("", 0.0)


def has_crowded_digits(classes: Array, alphabet: Sequence[str]) -> bool:
    """A repeat needs a blank step before it, so a squeezed 5000008 may read as a sure 50008."""
    return bool(_CROWDED.search("".join(alphabet[index] or "\0" for index in classes.tolist())))
