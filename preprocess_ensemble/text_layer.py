"""A PDF's own text, as lines, and which of them can be trusted."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pypdfium2 as pdfium
from PIL import Image

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.glyphs import Glyph, glyphs_of, has_missing_glyphs
from preprocess_ensemble.pdf import PdfPage

# In ems.
_WORD_GAP, _LINE_GAP, _OFF_LINE, _RAISED, _LOWERED, _MARGIN = 0.2, 2.0, 0.7, 0.2, 0.1, 0.15
_SUPERSCRIPT = str.maketrans("0123456789+-()", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾")
_SUBSCRIPT = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_NOT_TEXT = frozenset({"Cc", "Co", "Cs", "Cn"})  # controls, private use, and unassigned
# PDFs keep these as they are drawn, and not as they are typed: right-to-left and Indic scripts.
_REORDERED = re.compile("[\u0590-\u0dff\u1000-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc\ufffd]")
_WITNESS_LETTERS, _MOST_WITNESSES = 6, 8


@dataclass(frozen=True, eq=False)
class OwnLine:
    """A line of a PDF's own text. Boxes start at the top left of the text as it is read."""

    text: str
    box: Array
    words: list[tuple[str, Array]]
    font: str
    is_witness: bool = False
    """It is left in the picture, to show whether its font's codes say what its glyphs do."""


def undrawn_lines(page: PdfPage) -> list[OwnLine]:
    """Those that a picture of the page lacks, in whole or in part, for want of a font."""
    lines = _runs(glyphs_of(page)) if has_missing_glyphs(page) else ()
    return [_line(glyphs) for glyphs in lines if any(glyph.is_missing for glyph in glyphs)]


def lift_text(page: PdfPage) -> tuple[list[OwnLine], list[OwnLine], Image.Image]:
    """The sound lines, the undrawn among the others, and a picture of what is left to read."""
    picture, glyphs = page.render(), glyphs_of(page)
    if not glyphs:
        return [], [], picture
    for text in page.page.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT]):
        pdfium.raw.FPDFPageObj_SetIsActive(text, False)
    bare = page.render()
    ink = np.asarray(picture.convert("L")) != np.asarray(bare.convert("L"))
    # What leaves no mark is hidden: white on white, off the page, or under a picture or a bar.
    seen = [glyph for glyph in glyphs if glyph.is_missing or ink[_extent(glyph.corners)].any()]
    sound, undrawn = [], []
    candidates: dict[str, OwnLine] = {}
    for run in _runs(seen):
        line, is_missing = _line(run), any(glyph.is_missing for glyph in run)
        if _is_sound(line.text):
            sound.append(line)
            if not is_missing and _letters(line) >= _WITNESS_LETTERS:
                candidates[line.font] = max(candidates.get(line.font, line), line, key=_letters)
        elif is_missing:
            undrawn.append(line)
    witnesses = sorted(candidates.values(), key=_letters)[-_MOST_WITNESSES:]
    lines = [replace(line, is_witness=line in witnesses) for line in sound]
    return lines, undrawn, _without(lines, picture, bare)


def _without(lines: Sequence[OwnLine], picture: Image.Image, bare: Image.Image) -> Image.Image:
    rest, whole, blank = np.array(picture), np.asarray(picture), np.asarray(bare)
    for line in sorted(lines, key=lambda line: line.is_witness):
        for _, box in line.words:
            extent = _extent(box, margin=0 if line.is_witness else 2)
            rest[extent] = (whole if line.is_witness else blank)[extent]
    return Image.fromarray(rest)


def _extent(corners: Array, margin: int = 0) -> tuple[slice, slice]:
    left, top = (np.floor(corners.min(axis=0)) - margin).clip(0, 1e6).astype(int)
    right, bottom = (np.ceil(corners.max(axis=0)) + margin).clip(0, 1e6).astype(int)
    return slice(top, bottom), slice(left, right)


def _letters(line: OwnLine) -> int:
    return sum(map(str.isalnum, line.text))


def _is_sound(text: str) -> bool:
    return not _REORDERED.search(text) and _NOT_TEXT.isdisjoint(map(unicodedata.category, text))


def _runs(glyphs: Sequence[Glyph]) -> Iterator[list[Glyph]]:
    """Glyphs that follow each other along one baseline."""
    run = [glyph for glyph in glyphs if glyph.em.any()]
    cuts = [at for at, pair in enumerate(pairwise(run), 1) if not _continues(*pair)]
    for start, stop in pairwise([0, *cuts, len(run)] if run else ()):
        yield run[start:stop]


def _continues(last: Glyph, glyph: Glyph) -> bool:
    axes = _axes(max(last, glyph, key=_size))
    along, down = (glyph.origin - last.end) @ axes
    is_parallel = last.em @ glyph.em > 0.99 * _size(last) * _size(glyph)
    return bool(is_parallel and -1.2 < along < _LINE_GAP and abs(down) < _OFF_LINE)


def _line(glyphs: Sequence[Glyph]) -> OwnLine:
    body = sorted(glyphs, key=_size)[3 * len(glyphs) // 4]  # neither a mark nor a large initial
    axes = _axes(body)
    words: list[list[Glyph]] = [[glyphs[0]]]
    for last, glyph in pairwise(glyphs):
        if glyph.follows_space or ((glyph.origin - last.end) @ axes)[0] > _WORD_GAP:
            words.append([])
        words[-1].append(glyph)
    texts = ["".join(_as_set(glyph, body) for glyph in word) for word in words]
    boxes = [_box(word, axes, 0) for word in words]
    font = next((glyph for glyph in glyphs if glyph.is_missing), glyphs[len(glyphs) // 2]).font
    placed = list(zip(texts, boxes, strict=True))
    return OwnLine(" ".join(texts), _box(glyphs, axes, _MARGIN), placed, font)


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
