"""What is asked of a reading when the line may be in a script that its recogniser cannot write."""

import re
import unicodedata
from collections.abc import Sequence

from postprocess_ensemble.fuse import Reading
from postprocess_ensemble.script import (
    MIRRORED,
    ONLY_VIETNAMESE,
    ROUTED_SCRIPTS,
    can_be_read_from,
    script_of,
)

_SURE, _SURE_FOR_TESSERACT = 0.9, 0.75
# A long line's mean hides one bad word, so it must be nearer to that of a clean reading.
_CLEAN, _MOST_WRONG = 0.99, 0.1
# As the base recognisers give one: they drop a vowel that they lack, or change its marks.
_SYLLABLE = re.compile(
    "(ngh?|[cgknpt]h|tr|qu|[bcdđghklmnrstvx])?[aeiouyà-äè-êìíò-õùúýăǎąơư]{0,3}(n[gh]|ch|[cmnpt])?"
)
_SYLLABLE_SHARE = 0.75
_MARK = re.compile("[\u0300-\u036f]")


def candidates(readings: Sequence[Reading], script: str | None) -> Sequence[Reading]:
    """Those that may win. A reading that has lost Vietnamese letters is as sure as one with all."""
    if script != "vietnamese":
        return readings
    counts = [len(ONLY_VIETNAMESE.findall(each.text)) for each in readings]
    return [each for each, count in zip(readings, counts, strict=True) if count == max(counts)]


def dispels(winner: Reading, doubt: str, *, is_alone: bool) -> bool:
    """Whether to keep it. `is_alone` says that no second recogniser read the line."""
    if doubt == "vietnamese":
        return not (is_alone and is_like_vietnamese(winner.text))
    if can_be_read_from(winner.text, doubt):
        return True
    if script_of(winner.text) in ROUTED_SCRIPTS:
        return winner.confidence >= _SURE_FOR_TESSERACT
    wrong = (_CLEAN - winner.confidence) * len(winner.text)
    return winner.confidence >= _SURE and (doubt == MIRRORED or wrong <= _MOST_WRONG)


def is_like_vietnamese(text: str) -> bool:
    """It has a letter of that language alone, or it or a name in it is made of its syllables."""
    words = re.findall(r"[^\W\d_]+", text)
    names = (run for at in range(len(words) - 2) if " ".join(run := words[at : at + 3]).istitle())
    return script_of(text) == "vietnamese" or any(map(_are_syllables, (words, *names)))


def _are_syllables(words: Sequence[str]) -> bool:
    """Many English words would pass, so one must have a mark, or end as only Vietnamese does.

    A word with a mark that is no syllable even without it shows another language.
    """
    marked = (unicodedata.normalize("NFD", word.lower()) for word in words if not word.isascii())
    if not all(_SYLLABLE.fullmatch(_MARK.sub("", word)) for word in marked):
        return False
    syllables = [word for word in map(str.lower, words) if _SYLLABLE.fullmatch(word)]
    is_marked = any(not each.isascii() or each.endswith("nh") for each in syllables)
    return is_marked and len(syllables) >= max(2, _SYLLABLE_SHARE * len(words))
