"""From a recogniser's classes to text."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from router_bls.tensors import Array

# ASCII, Latin letters with accents, punctuation, currency signs and signs such as the trade mark.
_LATIN = re.compile(r"[ -\u024f\u1e00-\u1eff\u2010-\u205e\u20a0-\u20bf\u2100-\u214f\u2212]*")
_LEFT_TO_RIGHT_RUN = re.compile(
    r"[A-Za-z\d]+(?:[.,:/-][A-Za-z\d]+|(?<=[A-Za-z]) +[A-Za-z\d]+)*|.", re.DOTALL
)


def latin_classes(alphabet: Sequence[str]) -> list[int]:
    """The classes that a Latin-only model keeps, the blank included."""
    return [index for index, text in enumerate(alphabet) if _LATIN.fullmatch(text)]


def decode(classes: Array, probabilities: Array, alphabet: Sequence[str]) -> tuple[str, float]:
    """Greedy CTC: merge repeats and drop blanks. The confidence is the mean of what is left."""
    kept = (classes != 0) & (np.diff(classes, prepend=0) != 0)
    text = "".join(alphabet[index] for index in classes[kept]).strip()
    return (logical_order(text), float(probabilities[kept].mean())) if text else ("", 0.0)


def logical_order(visual: str) -> str:
    """A recogniser reads left to right, so Arabic and Hebrew come out backwards."""
    if not any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in visual):
        return visual
    return "".join(reversed(_LEFT_TO_RIGHT_RUN.findall(visual)))
