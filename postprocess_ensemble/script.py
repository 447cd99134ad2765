"""Which script a text is written in."""

import re
import unicodedata
from collections import Counter

BASE_SCRIPTS = frozenset({"latin", "chinese", "japanese"})
"""Those that the base recognisers can write."""
ROUTED_SCRIPTS = ("cyrillic", "greek", "korean", "arabic", "devanagari", "thai", "vietnamese")
"""Each has a recogniser of its own."""
NAMED_SCRIPTS = ("hebrew", "tamil", "bengali", "telugu", "georgian", "armenian")
"""These share one."""
UNKNOWN, MIRRORED, MIXED = "unknown", "mirrored", "mixed"
STRICT_SCRIPTS = frozenset({*NAMED_SCRIPTS, UNKNOWN, MIRRORED, MIXED})
"""The classifier says one of these only when it is sure, so a reading must bear it out."""
_VIETNAMESE = re.compile("[ơư\u1ea0-\u1ef9]", re.IGNORECASE)
ONLY_VIETNAMESE = re.compile(f"{_VIETNAMESE.pattern}|[đĩũ]", re.IGNORECASE)
"""Its other letters are common in Europe. Few languages have the last three, but Croatian has đ."""

_KNOWN = {None, *BASE_SCRIPTS, *ROUTED_SCRIPTS, *NAMED_SCRIPTS}
# A letter's Unicode name begins with its script. For these, that is not the name that we use.
_NAMES = {
    "CJK": "chinese",
    "IDEOGRAPHIC": "chinese",
    "HANGUL": "korean",
    "HIRAGANA": "japanese",
    "KATAKANA": "japanese",
}
_LEAST_SHARE = 0.1  # under this, as with one Greek letter in a sentence, the line is still Latin


def script_of(text: str) -> str | None:
    """The commonest script other than Latin, since Latin words turn up in lines of any script.

    A text with no letters has none.
    """
    if text.isascii():  # as most lines are, and looking up each letter is slow
        return "latin" if any(map(str.isalpha, text)) else None
    letters = [c for c in unicodedata.normalize("NFKC", text) if _is_letter(c)]
    if not letters:
        return None
    counts = Counter(map(_script, letters))
    del counts["latin"]
    if "japanese" in counts:  # which uses Chinese characters too
        counts["japanese"] += counts.pop("chinese", 0)
    if counts.total() >= _LEAST_SHARE * len(letters):
        return counts.most_common(1)[0][0]
    return "vietnamese" if _VIETNAMESE.search(text) else "latin"


def can_be_read_from(text: str, script: str) -> bool:
    """Whether a text has a letter of the script that the classifier saw, or is of one it lacks."""
    if script == "vietnamese":
        return bool(ONLY_VIETNAMESE.search(text))
    written = {_script(letter).replace("japanese", "chinese") for letter in text}
    return script in written or script_of(text) not in _KNOWN


def _is_letter(character: str) -> bool:
    """Modifier letters, such as an apostrophe or a mark of length, have no script of their own."""
    return character.isalpha() and unicodedata.category(character) != "Lm"


def _script(letter: str) -> str:
    first_word = unicodedata.name(letter, "LATIN").split()[0]
    return _NAMES.get(first_word, first_word.lower())
