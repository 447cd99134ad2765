"""From a recogniser's classes to text."""

import re
from collections.abc import Sequence

import numpy as np

from postprocess_ensemble.direction import runs_leftwards
from router_bls.protocol.tensors import Array

# ASCII, Latin letters with accents, punctuation, currency signs and signs such as the trade mark.
_LATIN = re.compile(r"[ -\u024f\u1e00-\u1eff\u2010-\u205e\u20a0-\u20bf\u2100-\u214f\u2212]*")
_LEFT_TO_RIGHT_RUN = re.compile(
    r"[A-Za-z\d]+(?:[.,:/-][A-Za-z\d]+|(?<=[A-Za-z]) +[A-Za-z\d]+)*|.", re.DOTALL
)
_LEFTWARD = r"\u0590-\u065f\u066e-\u06ef\u06fa-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"  # less digits
_RIGHT_TO_LEFT_RUN = re.compile(rf"[{_LEFTWARD}](?:[^A-Za-z]*[{_LEFTWARD}])?")
_CROWDED = re.compile(r"(\d)(?:\1\1|(?:\1|\0){3,}\1)")
_MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")


def latin_classes(alphabet: Sequence[str]) -> list[int]:
    """The classes that a Latin-only model keeps, the blank included."""
    return [index for index, text in enumerate(alphabet) if _LATIN.fullmatch(text)]


def decode(classes: Array, probabilities: Array, alphabet: Sequence[str]) -> tuple[str, float]:
    """Greedy CTC: merge repeats and drop blanks. The confidence is the mean of what is left."""
    kept = (classes != 0) & (np.diff(classes, prepend=0) != 0)
    text = "".join(alphabet[index] for index in classes[kept]).strip()
    return (logical_order(text), float(probabilities[kept].mean())) if text else ("", 0.0)


def has_crowded_digits(classes: Array, alphabet: Sequence[str]) -> bool:
    """A repeat needs a blank step before it, so a squeezed 5000008 may read as a sure 50008."""
    return bool(_CROWDED.search("".join(alphabet[index] or "\0" for index in classes.tolist())))


def logical_order(visual: str) -> str:
    """A recogniser reads left to right, so Arabic and Hebrew come out backwards."""
    if not _RIGHT_TO_LEFT_RUN.search(visual):
        return visual
    if runs_leftwards(visual):
        return _reversed(visual)
    return _RIGHT_TO_LEFT_RUN.sub(lambda run: _reversed(run[0]), visual)


def _reversed(visual: str) -> str:
    """Numbers and Latin words keep their own direction, and brackets face the other way."""
    return "".join(reversed(_LEFT_TO_RIGHT_RUN.findall(visual))).translate(_MIRRORED)
