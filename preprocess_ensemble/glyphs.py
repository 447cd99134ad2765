"""The characters that a PDF's page says it holds, and where they are."""

import ctypes
import math
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pypdfium2 as pdfium
from pypdfium2 import raw

from preprocess_ensemble.arrays import Array
from preprocess_ensemble.pdf import PdfPage

_LAST_LATIN = "\u024f"  # PDFium carries fonts for these
_INVISIBLE = (raw.FPDF_TEXTRENDERMODE_INVISIBLE, raw.FPDF_TEXTRENDERMODE_CLIP)


class Glyph(NamedTuple):
    """One character. Places are in the rendered page's pixels."""

    text: str
    """U+FFFD if its font does not say which character it is."""
    corners: Array
    """Of its ink."""
    origin: Array
    """Where it starts, on its baseline."""
    end: Array
    """Where the next would start."""
    em: Array
    """The font's size, pointing the way that the text runs."""
    font: str
    is_missing: bool
    """Neither the PDF nor this machine has a font that can draw it."""
    follows_space: bool
    holder: int
    """The text object that draws it."""


def address_of(handle: Any) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


def has_missing_glyphs(page: PdfPage) -> bool:
    """A quick look, for the usual page that has none."""
    with closing(page.page.get_textpage()) as layer:
        return any(
            _is_missing(_font(layer, index), chr(code))
            for index in range(layer.count_chars())
            if ord(_LAST_LATIN) < (code := raw.FPDFText_GetUnicode(layer, index)) < 0x110000
        )


def glyphs_of(page: PdfPage) -> list[Glyph]:
    """In the order in which they are drawn, less spaces and text that is marked as invisible."""
    with closing(page.page.get_textpage()) as layer:
        found = list(_glyphs(layer))
    if not found:
        return []
    places = page.in_pixels(np.array([points for points, *_ in found]))
    return [
        Glyph(text, place[:4], place[4], place[5], place[6] - place[4], *rest)
        for place, (_, text, *rest) in zip(places, found, strict=True)
    ]


def _glyphs(layer: pdfium.PdfTextPage) -> Iterator[tuple[Any, ...]]:
    name_of = cache(_name_at)
    follows_space = False
    for index in range(layer.count_chars()):
        text = _character(layer, index)
        if raw.FPDFText_IsGenerated(layer, index) == 1:  # PDFium's guess at a space or a break
            continue
        if text.isspace():
            follows_space = True
            continue
        holder = raw.FPDFText_GetTextObject(layer, index)
        if raw.FPDFTextObj_GetTextRenderMode(holder) not in _INVISIBLE:
            font = _font(layer, index)
            about = name_of(address_of(font)), _is_missing(font, text), follows_space
            yield _points(layer, index), text, *about, address_of(holder)
        follows_space = False


def _character(layer: pdfium.PdfTextPage, index: int) -> str:
    if raw.FPDFText_IsHyphen(layer, index) == 1:
        return "-"
    code = raw.FPDFText_GetUnicode(layer, index)
    is_known = code < 0x110000 and raw.FPDFText_HasUnicodeMapError(layer, index) != 1
    return chr(code) if is_known else "\ufffd"


def _points(layer: pdfium.PdfTextPage, index: int) -> list[tuple[float, float]]:
    """The corners of its ink, its origin, its end, and a point one em along its baseline."""
    left, bottom, right, top = layer.get_charbox(index)
    origin, matrix = (ctypes.c_double(), ctypes.c_double()), raw.FS_MATRIX()
    raw.FPDFText_GetCharOrigin(layer, index, *origin)
    raw.FPDFText_GetMatrix(layer, index, matrix)
    x, y = origin[0].value, origin[1].value
    size = raw.FPDFText_GetFontSize(layer, index) * math.hypot(matrix.c, matrix.d)
    angle = math.atan2(matrix.b, matrix.a)
    cos, sin = math.cos(angle), math.sin(angle)
    cell = layer.get_charbox(index, loose=True)
    advance = max((cell[i] - x) * cos + (cell[j] - y) * sin for i in (0, 2) for j in (1, 3))
    ink = [(left, top), (right, top), (right, bottom), (left, bottom)]
    return ink + [(x + length * cos, y + length * sin) for length in (0, advance, size)]


def _font(layer: pdfium.PdfTextPage, index: int) -> Any:
    return raw.FPDFTextObj_GetFont(raw.FPDFText_GetTextObject(layer, index))


def _name_at(address: int) -> str:
    name = ctypes.create_string_buffer(128)
    raw.FPDFFont_GetBaseFontName(ctypes.cast(address, raw.FPDF_FONT), name, len(name))
    return name.value.decode(errors="replace")


def _is_missing(font: Any, text: str) -> bool:
    if text <= _LAST_LATIN or not text.isalnum() or raw.FPDFFont_GetIsEmbedded(font) != 0:
        return False
    return not raw.FPDFFont_GetGlyphPath(font, ord(text), 1)
