"""Which of a PDF's own text can be trusted, and a picture of what is left to read."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pypdfium2 as pdfium
from PIL import Image

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.glyphs import Glyph, address_of, glyphs_of, has_missing_glyphs
from preprocess_ensemble.own_lines import OwnLine, are_parallel, line_of, runs_of
from preprocess_ensemble.pdf import PdfPage

Run = list[Glyph]

_NOT_TEXT = frozenset({"Cc", "Co", "Cs", "Cn"})  # controls, private use, and unassigned
# PDFs keep these as they are drawn, and not as they are typed: right-to-left and Indic scripts.
_REORDERED = re.compile("[\u0590-\u0dff\u1000-\u109f\u1780-\u17ff\ufb1d-\ufdff\ufe70-\ufefc\ufffd]")
_WITNESS_LETTERS, _MOST_WITNESSES = 6, 8
_ROWS, _MOST_COLUMNS = 28, 2000
WITNESS_PITCH = 64
"""The pixels down a picture of witnesses that each one has."""


class Lifted(NamedTuple):
    lines: list[OwnLine]
    undrawn: list[OwnLine]
    """Those that are neither sound nor in the picture."""
    rest: Image.Image
    witnesses: list[str]
    """A line in each font. Reading them shows whether its codes say what its glyphs do."""
    witness_picture: Image.Image | None


def undrawn_lines(page: PdfPage) -> list[OwnLine]:
    """Those that a picture of the page lacks, in whole or in part, for want of a font."""
    runs = runs_of(glyphs_of(page)) if has_missing_glyphs(page) else ()
    return [line_of(run) for run in runs if _is_undrawn(run)]


def lift_text(page: PdfPage) -> Lifted:
    picture, glyphs = page.render(), glyphs_of(page)
    if not glyphs:
        return Lifted([], [], picture, [], None)
    objects = _TextObjects(page, {glyph.holder for glyph in glyphs})
    bare = objects.without({glyph.holder for glyph in glyphs})
    ink = np.asarray(picture.convert("L")) != np.asarray(bare.convert("L"))
    # What leaves no mark is hidden: white on white, off the page, or under a picture or a bar.
    runs = list(runs_of([g for g in glyphs if g.is_missing or ink[_extent(g.corners)].any()]))
    sound, unsound = _parted(runs, _overprinted(runs, ink.shape))
    rest = objects.without({glyph.holder for run in sound for glyph in run}) if unsound else bare
    lines = list(map(line_of, sound))
    witnesses = _witnesses([line for line, run in zip(lines, sound, strict=True) if _can_show(run)])
    undrawn = [line_of(run) for run in unsound if _is_undrawn(run)]
    texts = [line.text for line in witnesses]
    return Lifted(lines, undrawn, rest, texts, _stacked(picture, witnesses) if texts else None)


class _TextObjects:
    """PDFium lists no glyphs for a text's second copy, such as a shadow. That goes with it."""

    def __init__(self, page: PdfPage, listed: Collection[int]) -> None:
        self._page = page
        self._objects = list(page.page.get_objects([pdfium.raw.FPDF_PAGEOBJ_TEXT]))
        addresses = np.array([address_of(text.raw) for text in self._objects], np.uint64)
        bounds = np.array([text.get_bounds() for text in self._objects]).reshape(-1, 4)
        self._holders = addresses.tolist()
        is_listed = np.array([address in listed for address in self._holders], bool)
        for index in np.flatnonzero(~is_listed):
            offsets = abs(bounds - bounds[index]).max(axis=1)
            is_same = is_listed & (offsets < (bounds[index, 2:] - bounds[index, :2]).min() / 2)
            if is_same.any():
                self._holders[index] = int(addresses[is_same][0])

    def without(self, holders: Collection[int]) -> Image.Image:
        for text, holder in zip(self._objects, self._holders, strict=True):
            pdfium.raw.FPDFPageObj_SetIsActive(text, holder not in holders)
        return self._page.render()


def _parted(runs: Sequence[Run], overprinted: set[int]) -> tuple[list[Run], list[Run]]:
    """Sound and unsound. A text object is left in the picture whole, with all of its lines."""
    holders = [{glyph.holder for glyph in run} for run in runs]
    bad = overprinted | {at for at, run in enumerate(runs) if not _is_text(run)}
    newly = bad
    while newly:
        left = set().union(*(holders[at] for at in newly))
        newly = {at for at, theirs in enumerate(holders) if theirs & left} - bad
        bad = bad | newly
    return [run for at, run in enumerate(runs) if at not in bad], [runs[at] for at in sorted(bad)]


def _overprinted(runs: Sequence[Run], shape: tuple[int, ...]) -> set[int]:
    """Lines whose letters stand on each other, as when one was painted out and typed again."""
    owners, found = np.full(shape, -1, np.int32), set()
    for index, run in enumerate(runs):
        for glyph in filter(lambda each: each.text.isalnum(), run):
            middle = owners[_extent((glyph.corners + glyph.corners.mean(axis=0)) / 2)]
            for other in set(middle.ravel().tolist()) - {-1, index}:
                if are_parallel(runs[other][0], glyph):
                    found |= {index, other}
            middle[:] = index
    return found


def _witnesses(lines: Sequence[OwnLine]) -> list[OwnLine]:
    longest = {line.font: line for line in sorted(lines, key=lambda line: len(line.text))}
    return sorted(longest.values(), key=lambda line: len(line.text))[-_MOST_WITNESSES:]


def _can_show(run: Run) -> bool:
    """A slanting line is a watermark, through which other text would be read."""
    across, down = sorted(abs(run[0].em))
    is_long = sum(glyph.text.isalnum() for glyph in run) >= _WITNESS_LETTERS
    return is_long and across < down / 10 and not _is_undrawn(run)


def _stacked(picture: Image.Image, lines: Sequence[OwnLine]) -> Image.Image:
    strips = []
    for line in lines:
        length, height = np.linalg.norm(line.box[[1, 3]] - line.box[0], axis=1).clip(1)
        size = int(np.clip(_ROWS * length / height, 1, _MOST_COLUMNS)), _ROWS
        quad = line.box[[0, 3, 2, 1]].ravel().tolist()
        strips.append(picture.transform(size, Image.Transform.QUAD, quad, Image.Resampling.BICUBIC))
    width = max(strip.width for strip in strips) + WITNESS_PITCH
    stack = Image.new("RGB", (width, WITNESS_PITCH * len(strips)), "white")
    for row, strip in enumerate(strips):
        stack.paste(strip, (WITNESS_PITCH // 2, row * WITNESS_PITCH + (WITNESS_PITCH - _ROWS) // 2))
    return stack


def _extent(corners: Array) -> tuple[slice, slice]:
    left, top = np.floor(corners.min(axis=0)).clip(0, 1e6).astype(int)
    right, bottom = np.ceil(corners.max(axis=0)).clip(0, 1e6).astype(int)
    return slice(top, bottom), slice(left, right)


def _is_undrawn(run: Run) -> bool:
    return any(glyph.is_missing for glyph in run)


def _is_text(run: Run) -> bool:
    text = "".join(glyph.text for glyph in run)
    return not _REORDERED.search(text) and _NOT_TEXT.isdisjoint(map(unicodedata.category, text))
