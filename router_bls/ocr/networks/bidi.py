"""A recogniser reads from left to right, so Arabic and Hebrew come out of it backwards."""

import re
import unicodedata

from bidi.algorithm import get_display

_RIGHT_TO_LEFT = frozenset({"R", "AL"})
_UNSUPPORTED = frozenset({"", "LRI", "RLI", "FSI", "PDI"})  # unassigned, or invisible controls
_LATIN_LABEL = re.compile(r"[A-Za-z]: ")
_MIRRORED = str.maketrans("()[]{}<>«»", ")(][}{><»«")


def has_right_to_left(text: str) -> bool:
    """Whether any of its letters is of a script that runs from right to left."""
    return not text.isascii() and any(
        unicodedata.bidirectional(letter) in _RIGHT_TO_LEFT for letter in text
    )


def logical_order(visual: str) -> str:
    """From the glyphs as they stand on the page, from the left, to the text as it is typed.

    Unicode's algorithm for displaying text is its own inverse, apart from lines that can be typed
    in two ways. It leaves numbers and Latin runs as they are, and turns brackets round.
    """
    if not has_right_to_left(visual):
        return visual
    known = "".join(c for c in visual if unicodedata.bidirectional(c) not in _UNSUPPORTED)
    return str(get_display(known, base_dir="R" if _starts_at_right(known) else "L"))


def mirrored(text: str) -> str:
    """With each bracket facing the other way."""
    return text.translate(_MIRRORED)


def _starts_at_right(visual: str) -> bool:
    """If both ends of the line run leftwards, or half of its words do and it is no form's field."""
    leftward = [has_right_to_left(word) for word in visual.split() if any(map(str.isalpha, word))]
    if not leftward or (leftward[0] and leftward[-1]):
        return True
    return 2 * sum(leftward) >= len(leftward) and not _LATIN_LABEL.search(visual)
