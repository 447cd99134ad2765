"""Lines of plausible words, each word with the script that it is in."""

import itertools
import random
import string
import unicodedata
from pathlib import Path
from typing import NamedTuple

import wordfreq

from postprocess_ensemble.script import ONLY_VIETNAMESE
from training.script_classifier.alphabets import Alphabets

# A language is repeated to make it more common.
_LANGUAGES = {
    "latin": "en " * 14 + "fr fr de es pt pt pl pl cs cs tr tr ro ro it hu sk lt lv sv is sh ms",
    "chinese": "zh zh zh ja",
    "cyrillic": "ru ru ru ru uk bg mk",
    "greek": "el",
    "korean": "ko",
    "arabic": "ar ar ar ar fa ur",
    "devanagari": "hi",
    "thai": "th",
    "vietnamese": "vi",
}
_UNICODE_NAMES = {
    "chinese": ("CJK", "HIRAGANA", "KATAKANA"),
    "korean": ("HANGUL SYLLABLE",),
    "vietnamese": ("LATIN",),
}
_NUMBERS = (
    "# ## ### #### #.## ##.## ###.## #,### ##,###.## ##% (##) [##] #. ##/##/#### ##:## ###-#### "
    "$##.## ####### -#.# @@### @#@-## @.@. @@@ @@@@ @@ @ #x ##° €## §# * - : & / = ...... ____"
)
_MATHS = (
    "@ @ ~ ~ @(@) ~(@) @(~) #~ ~@ ~~ (@,~) |@| {@ @} @² ~² @₁ ~₀ ∂@ ∇@ ∫ ∑ ∈ ≤ ≥ = = = + − ± × → ∞ "
    "√# < > ~=#.# #.# @′ ‖@‖ ⊂ sin log Δ@ Ω μm ~-@"
)
_GREEK_SYMBOLS = "αβγδεζηθλμνξπρστφϕχψωΓΔΘΛΣΦΨΩ"
_TONES = {"a": "āáǎà", "e": "ēéěè", "i": "īíǐì", "o": "ōóǒò", "u": "ūúǔùǚǜ"}
_SYLLABLES = (
    ("b", "p", "m", "d", "t", "n", "l", "g", "h", "j", "q", "x", "zh", "ch", "sh", "y", "w"),
    ("", "", "", "i", "u"),
    tuple("".join(_TONES.values())),
    ("", "", "n", "ng", "o", "i"),
)
_ARABIC_VOWELS = "\u064e\u064e\u064f\u0650\u0651\u0652\u064b"
_OWN_DIGITS = {"arabic": 0x660, "devanagari": 0x966, "thai": 0xE50}
_BIG5_LEADS, _BIG5_TRAILS = range(0xA4, 0xC6), range(0xA1, 0xFF)  # common traditional characters


class Word(NamedTuple):
    text: str
    script: str


class Words:
    def __init__(self, sources: Path) -> None:
        self._lists = {
            language: _vocabulary(language, script, sources)
            for script, languages in _LANGUAGES.items()
            for language in set(languages.split())
        }
        self._alphabets = Alphabets(sources)

    def line(self, script: str, count: int, rng: random.Random) -> list[Word]:
        """Words in reading order. Some lines have numbers or English among them.

        A script is given by its name or, if it is one of `alphabets`, by its code.
        """
        style = rng.random()
        if script == "latin" and style < 0.1:
            return [Word(self._maths(rng), script) for _ in range(2 * count)]
        if script == "latin" and style < 0.14:
            return [Word(_pinyin(rng), script) for _ in range(count)]
        language = rng.choice(_LANGUAGES.get(script, script).split())
        numbers = rng.choice((0, 0.05, 0.1, 0.3, 0.8 if script == "latin" else 0.1))
        english = rng.choice((0, 0, 0, 0, 0, 0.15, 0.15, 0.6))
        case = rng.choices((str, str.upper, str.capitalize), (6, 2.5, 1.5))[0]
        ornate = rng.random() < 0.25
        words = []
        for _ in range(count):
            if rng.random() < numbers:
                words.append(_number(script, rng))
            elif rng.random() < english:
                words.append(Word(case(self._draw("en", rng)), "latin"))
            else:
                text = case(self._word(language, ornate, rng))
                text = text.capitalize() if text.islower() and rng.random() < 0.1 else text
                is_latin = script == "vietnamese" and not ONLY_VIETNAMESE.search(text)
                own = "latin" if is_latin or text.isascii() else script
                words.append(Word(_punctuated(text, script, rng), own))
        return words

    def guest(self, script: str, rng: random.Random) -> Word:
        """One word, to stand in a line of another script."""
        text = self._word(rng.choice(_LANGUAGES[script].split()), rng.random() < 0.5, rng)
        return Word(f"({text})" if rng.random() < 0.25 else text, script)

    def _draw(self, language: str, rng: random.Random, count: int = 1) -> str:
        words, weights = self._lists[language]
        return "".join(rng.choices(words, cum_weights=weights, k=count))

    def _word(self, language: str, ornate: bool, rng: random.Random) -> str:
        """The lists fold case and drop marks, and hold Korean stems apart from their endings."""
        if language not in self._lists:
            return self._alphabets.word(language, rng, is_real=not ornate)
        word = self._draw(language, rng, rng.randint(1, 2) if language == "ko" else 1)
        if language == "el" and word.endswith("σ"):
            return word[:-1] + "ς"
        if language == "de" and ornate:
            return word.replace("ss", "ß")
        if language == "ar" and ornate:
            return "".join(c + rng.choice(_ARABIC_VOWELS) * rng.randint(0, 1) for c in word)
        if language == "zh" and ornate:
            codes = (bytes([rng.choice(_BIG5_LEADS), rng.choice(_BIG5_TRAILS)]) for _ in word)
            return b"".join(codes).decode("big5")
        return word

    def _maths(self, rng: random.Random) -> str:
        return self._draw("en", rng) if rng.random() < 0.2 else _filled(_MATHS, rng)


def _vocabulary(language: str, script: str, sources: Path) -> tuple[list[str], list[float]]:
    """Words and their cumulative weights, flattened so that rare letters are seen too."""
    if language == "th":
        entries = (sources / "hunspell-th/usr/share/hunspell/th_TH.dic").read_text("utf-8").split()
        frequencies = {word: len(word) ** -4.0 for word in entries}
    else:
        frequencies = wordfreq.get_frequency_dict(language, "small")
    names = _UNICODE_NAMES.get(script, (script.upper(),))
    letters = {c for c in set("".join(frequencies)) if unicodedata.name(c, "").startswith(names)}
    words = [word for word in frequencies if letters.issuperset(word)]
    power = 0.9 if language == "vi" else 0.7  # the rare words of that list are mostly English
    return words, list(itertools.accumulate(frequencies[word] ** power for word in words))


def _filled(patterns: str, rng: random.Random) -> str:
    """In a pattern, # is a digit, @ a Latin letter and ~ a Greek one."""
    letters = rng.choice((string.ascii_uppercase, string.ascii_letters))
    kinds = {"#": string.digits, "@": letters, "~": _GREEK_SYMBOLS}
    return "".join(rng.choice(kinds.get(c, c)) for c in rng.choice(patterns.split()))


def _number(script: str, rng: random.Random) -> Word:
    if script in _OWN_DIGITS and rng.random() < 0.3:
        digits = (chr(_OWN_DIGITS[script] + rng.randrange(10)) for _ in range(rng.randint(2, 4)))
        return Word("".join(digits), script)
    return Word(_filled(_NUMBERS, rng), "latin")


def _pinyin(rng: random.Random) -> str:
    return "".join(rng.choice(part) for part in _SYLLABLES * rng.randint(1, 2))


def _punctuated(text: str, script: str, rng: random.Random) -> str:
    if rng.random() > 0.15:
        return text
    marks = {"chinese": "，，。、：！", "arabic": "،،.:؛", "devanagari": ",।।-", "thai": ".ๆ"}
    if rng.random() < 0.25:
        return rng.choice(("({})", '"{}"', "“{}”", "«{}»", "[{}]")).format(text)
    return text + rng.choice(marks.get(script, ",,..::;?!-/"))
