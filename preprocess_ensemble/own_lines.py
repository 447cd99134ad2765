"""From a PDF's glyphs to words and lines."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.glyphs import Glyph

# In ems.
_WORD_GAP, _COLUMN_GAP, _WIDEST_SPACE = 0.15, 0.95, 2.0
_OFF_LINE, _RAISED, _LOWERED, _MARGIN = 0.7, 0.2, 0.1, 0.15
_SUPERSCRIPT = str.maketrans("0123456789+-()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾")
_SUBSCRIPT = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_COMBINING = "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328"
_ACCENTS = dict(zip("`´ˆ˜¯˘˙¨˚˝ˇ¸˛", _COMBINING, strict=True))


@dataclass(frozen=True)
class OwnLine:
    """A line of a PDF's own text. Boxes start at the top left of the text as it is read."""

    text: str
    box: Array
    words: list[tuple[str, Array]]
    font: str


def runs_of(glyphs: Sequence[Glyph]) -> Iterator[list[Glyph]]:
    """Glyphs that follow each other along one baseline."""
    run = _accented([glyph for glyph in glyphs if glyph.em.any()])
    cuts = [at for at, pair in enumerate(pairwise(run), 1) if not _continues(*pair)]
    for start, stop in pairwise([0, *cuts, len(run)] if run else ()):
        yield run[start:stop]


def line_of(glyphs: Sequence[Glyph]) -> OwnLine:
    body = sorted(glyphs, key=_size)[3 * len(glyphs) // 4]  # neither a mark nor a large initial
    axes = _axes(body)
    gaps = [((glyph.origin - last.end) @ axes)[0] for last, glyph in pairwise(glyphs)]
    letter_gaps = [gap for gap, glyph in zip(gaps, glyphs[1:], strict=True) if glyph.text.isalpha()]
    tracking = max(0, np.percentile(letter_gaps, 30)) if len(letter_gaps) > 3 else 0
    words: list[list[Glyph]] = [[glyphs[0]]]
    for gap, glyph in zip(gaps, glyphs[1:], strict=True):
        if glyph.follows_space or gap > tracking + _WORD_GAP:
            words.append([])
        words[-1].append(glyph)
    texts = ["".join(_as_set(glyph, body) for glyph in word) for word in words]
    boxes = [_box(word, axes, 0) for word in words]
    font = next((glyph for glyph in glyphs if glyph.is_missing), glyphs[len(glyphs) // 2]).font
    placed = list(zip(texts, boxes, strict=True))
    return OwnLine(" ".join(texts), _box(glyphs, axes, _MARGIN), placed, font)


def _accented(glyphs: Sequence[Glyph]) -> list[Glyph]:
    """TeX draws an accent as a glyph of its own, before or after its letter."""
    found: list[Glyph] = []
    for glyph in glyphs:
        last = found[-1] if found else glyph
        accent, letter = (last, glyph) if last.text in _ACCENTS else (glyph, last)
        if accent.text in _ACCENTS and letter.text not in _ACCENTS and _is_over(accent, letter):
            text = letter.text.replace("ı", "i") + _ACCENTS[accent.text]
            found[-1] = letter._replace(
                text=unicodedata.normalize("NFC", text), follows_space=last.follows_space
            )
        else:
            found.append(glyph)
    return found


def _is_over(accent: Glyph, letter: Glyph) -> bool:
    along, down = (accent.corners.mean(axis=0) - letter.corners.mean(axis=0)) @ _axes(letter)
    return letter.text.isalpha() and bool(abs(along) < 0.25 and abs(down) < 1)


def _continues(last: Glyph, glyph: Glyph) -> bool:
    along, down = (glyph.origin - last.end) @ _axes(max(last, glyph, key=_size))
    widest = _WIDEST_SPACE if glyph.follows_space else _COLUMN_GAP
    return are_parallel(last, glyph) and bool(-1.2 < along < widest and abs(down) < _OFF_LINE)


def are_parallel(a: Glyph, b: Glyph) -> bool:
    return bool(a.em @ b.em > 0.99 * _size(a) * _size(b))


def _as_set(glyph: Glyph, body: Glyph) -> str:
    """A footnote's mark stays raised, or it would be one more digit of the number before it."""
    _, down = (glyph.origin - body.origin) @ _axes(body)
    if down < -_RAISED:
        return glyph.text.translate(_SUPERSCRIPT)
    if down > _LOWERED and _size(glyph) < 0.9 * _size(body):
        return glyph.text.translate(_SUBSCRIPT)
    return unicodedata.normalize("NFKC", glyph.text) if _LIGATURE.match(glyph.text) else glyph.text


def _box(glyphs: Sequence[Glyph], axes: Array, margin: float) -> Array:
    points = np.concatenate([_ink_or_cell(glyph) for glyph in glyphs]) @ axes
    (left, top), (right, bottom) = points.min(axis=0) - margin, points.max(axis=0) + margin
    corners = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    box: Array = corners @ np.linalg.inv(axes)
    return box


def _ink_or_cell(glyph: Glyph) -> Array:
    if not glyph.is_missing:
        return glyph.corners
    up = glyph.em[::-1] * (1, -1)
    return np.array([glyph.origin + 0.85 * up, glyph.end - 0.1 * up])


def _size(glyph: Glyph) -> float:
    return float(np.hypot(*glyph.em))


def _axes(glyph: Glyph) -> Array:
    """From pixels to ems along the glyph's baseline, and down from it."""
    x, y = glyph.em / _size(glyph) ** 2
    return np.array([[x, -y], [y, x]])
