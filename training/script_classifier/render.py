"""Clean lines of text, with the place and the script of every word."""

import random
import string
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from router_bls.protocol.tensors import Array
from training.script_classifier.alphabets import CODES
from training.script_classifier.fonts import Font, Fonts
from training.script_classifier.invented import invented_letters
from training.script_classifier.words import Word, Words

_SIZE, _HEIGHT, _BASELINE = 32, 72, 48
_WIDEST = 2400
_UNSPACED = ("chinese", "thai")
_UNJOINED = ("Armn", "Geor", "Cher", "Tfng", "Cans")
# These need shaping, which is slow.
_JOINED = {"arabic", "devanagari", "thai", *CODES}.difference(_UNJOINED)
_HOSTS = {"korean": 0.5, "chinese": 0.05, "cyrillic": 0.1, "greek": 0.1, "thai": 0.1}
_HOSTS |= {"arabic": 0.1, "devanagari": 0.1, "vietnamese": 0.06}
"""The share of each script's lines that have words of a second."""
_GUESTS = ("chinese",) * 12 + ("korean", "korean", "cyrillic", "arabic", "thai", "devanagari")


class Span(NamedTuple):
    left: int
    right: int
    script: str


class Line(NamedTuple):
    ink: Array
    """From 0, the paper, to 255."""
    words: list[Span]
    """From left to right."""


def render(kind: str, fonts: Fonts, words: Words, rng: random.Random) -> Line:
    """A line in a script, or of `symbols`, or of `invented` letters."""
    if kind == "invented":
        return _invented(fonts.pick("latin", rng), rng)
    while True:
        font = fonts.pick(kind, rng)
        count = rng.choice((4, 6, 8, 8, 16))
        text = _symbols(font, rng) if kind == "symbols" else words.line(kind, count, rng)
        if kind == "arabic":
            text.reverse()
        spares = {"latin": fonts.pick("latin", rng)}
        if rng.random() < _HOSTS.get(kind, 0):
            guest = rng.choice([script for script in _GUESTS if script != kind])
            spares[guest] = fonts.pick(guest, rng)
            for _ in range(rng.randint(1, 2)):
                text.insert(rng.randint(0, len(text)), words.guest(guest, rng))
        line = draw(text, font, spares, kind, rng)
        if line is not None:
            return line


def draw(
    text: list[Word], font: Font, spares: dict[str, Font], kind: str, rng: random.Random
) -> Line | None:
    space = round(_SIZE * rng.uniform(0.18, 0.5))
    tracking = rng.uniform(1, 14) if kind not in _JOINED and rng.random() < 0.08 else 0
    on_its_side = kind == "chinese" and rng.random() < 0.08  # as a column of text is cropped
    pieces, spans, left = [], [], 0
    for word in text:
        own = font if font.writes(word.text) else spares.get(word.script, font)
        if not own.writes(word.text) or left > _WIDEST:
            continue
        face = _face(own.path, shaped=word.script in _JOINED)
        apart = (tracking or on_its_side) and word.script not in _JOINED
        glyphs = [_ink(part, face) for part in (word.text if apart else [word.text])]
        if not all(glyph.size for glyph in glyphs):
            continue
        if on_its_side:
            glyphs = [_turned(glyph) for glyph in glyphs]
        gap = 2 + round(tracking)
        ink = np.hstack([np.pad(glyph, ((0, 0), (0, gap))) for glyph in glyphs])[:, :-gap]
        joins = 0.85 if kind in _UNSPACED else 0.5 if word.script == "chinese" else 0
        after = gap + (0 if rng.random() < joins else space)
        pieces += [ink, np.zeros((_HEIGHT, after), np.uint8)]
        spans.append(Span(left, left + ink.shape[1], word.script))
        left += ink.shape[1] + after
    return _line(pieces, spans) if spans else None


def _invented(font: Font, rng: random.Random) -> Line:
    face = _face(font.path, shaped=False)
    models = [_ink(letter, face) for letter in rng.sample(string.ascii_letters, 12)]
    gap = rng.randint(1, 4)
    letters = invented_letters([ink for ink in models if ink.size], rng)
    letters = [np.pad(letter, ((0, 0), (0, gap))) for letter in letters]
    pieces, spans, left = [], [], 0
    for _ in range(8):
        word = np.hstack(rng.choices(letters, k=rng.randint(3, 7)))
        pieces += [word, np.zeros((_HEIGHT, _SIZE // 3), np.uint8)]
        spans.append(Span(left, left + word.shape[1], "invented"))
        left += word.shape[1] + _SIZE // 3
    return _line(pieces, spans)


def _line(pieces: list[Array], spans: list[Span]) -> Line:
    ink = np.hstack(pieces)
    rows = np.flatnonzero(ink.any(axis=1))
    return Line(ink[rows[0] : rows[-1] + 1].copy(), spans)


def _ink(text: str, face: ImageFont.FreeTypeFont) -> Array:
    """At the line's height, and as wide as its ink."""
    image = Image.new("L", (_SIZE * (len(text) + 2), _HEIGHT))
    ImageDraw.Draw(image).text((_SIZE // 2, _BASELINE), text, 255, face, anchor="ls")
    left, _, right, _ = image.getbbox() or (0, 0, 0, 0)
    return np.asarray(image)[:, left:right]


def _turned(glyph: Array) -> Array:
    square = np.rot90(glyph[_BASELINE - _SIZE + 2 : _BASELINE + 5])[:_HEIGHT]
    above = (_HEIGHT - len(square)) // 2
    return np.pad(square, ((above, _HEIGHT - len(square) - above), (0, 0)))


def _symbols(font: Font, rng: random.Random) -> list[Word]:
    signs = sorted(c for c in font.characters if c >= "\u2190")
    return [Word(sign, "latin") for sign in rng.choices(signs, k=8)]


@lru_cache(maxsize=2048)
def _face(path: Path, *, shaped: bool) -> ImageFont.FreeTypeFont:
    layout = ImageFont.Layout.RAQM if shaped else ImageFont.Layout.BASIC
    return ImageFont.truetype(path, _SIZE, layout_engine=layout)
