"""From a recogniser's classes to text."""

import re
from collections.abc import Sequence

import numpy as np

from router_bls.ocr.networks.bidi import logical_order
from router_bls.protocol.tensors import Array

# ASCII, Latin letters with accents, punctuation, currency signs and signs such as the trade mark.
_LATIN = re.compile(r"[ -\u024f\u1e00-\u1eff\u2010-\u205e\u20a0-\u20bf\u2100-\u214f\u2212]*")
_CROWDED = re.compile(r"(\d)(?:\1\1|(?:\1|\0){3,}\1)")


def latin_classes(alphabet: Sequence[str]) -> list[int]:
    """The classes that a Latin-only model keeps, the blank included."""
    return [index for index, text in enumerate(alphabet) if _LATIN.fullmatch(text)]


def character_steps(classes: Array) -> Array:
    """Greedy CTC: the steps that are left once repeats are merged and blanks dropped."""
    return np.flatnonzero((classes != 0) & (classes != np.append(0, classes[:-1])))


def decode(classes: Array, probabilities: Array, alphabet: Sequence[str]) -> tuple[str, float]:
    """The text, and the mean probability of its characters."""
    kept = character_steps(classes)
    text = "".join(alphabet[index] for index in classes[kept].tolist()).strip()
    return (logical_order(text), float(probabilities[kept].mean())) if text else ("", 0.0)


def has_crowded_digits(classes: Array, alphabet: Sequence[str]) -> bool:
    """A repeat needs a blank step before it, so a squeezed 5000008 may read as a sure 50008."""
    return bool(_CROWDED.search("".join(alphabet[index] or "\0" for index in classes.tolist())))
