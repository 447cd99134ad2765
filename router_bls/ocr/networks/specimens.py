"""Text rendered here, the same on every start, from which int8 learns a network's ranges."""

import random
import string
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from router_bls.protocol.tensors import Array

_LETTERS = (
    string.ascii_lowercase * 2 + string.ascii_uppercase + string.digits + ".,:-()/%$" + " " * 12
)
_COLOURS = (  # ink, paper
    ("black", "white"),
    ("black", "white"),
    ("#555", "#ccc"),
    ("white", "black"),
    ("#124", "#fed"),
    ("#b22", "white"),
    ("white", "#258"),
)
_LINES, _LINE_WIDTH, _PAGE_SIDE = 21, 320, 640


def lines(height: int) -> list[Array]:
    """Thin and bold, sharp and blurred, clean and grainy, lettered and ideograph-like."""
    chance = random.Random(0)
    drawn = (_line(chance, number, _LINE_WIDTH) for number in range(_LINES))
    return [cv2.resize(line, (_LINE_WIDTH, height))[np.newaxis] for line in drawn]


def pages() -> list[Array]:
    """Such lines in many sizes: in all the colours, and black on white with room between."""
    return [_page(lambda row: row // 3, 4), _page(lambda row: len(_COLOURS) * row, 1)]


def _page(number_of: Callable[[int], int], crowding: int) -> Array:
    chance = random.Random(crowding)
    strips: list[Array] = []
    while sum(map(len, strips)) < _PAGE_SIDE:
        height = chance.choice((12, 12, 16, 16, 16, 20, 24, 32, 64))
        strip = _line(chance, number_of(len(strips)), 48 * _PAGE_SIDE // height)
        strip = cv2.resize(strip, (_PAGE_SIDE, height), interpolation=cv2.INTER_AREA)
        gap = height // crowding
        strips.append(np.pad(strip, ((gap // 2, gap), (0, 0), (0, 0)), "edge"))
    return np.concatenate(strips)[np.newaxis, :_PAGE_SIDE]


def _line(chance: random.Random, number: int, width: int) -> Array:
    ink, paper = _COLOURS[number % len(_COLOURS)]
    image = Image.new("RGB", (round(width * chance.uniform(0.9, 1.7)), 48), paper)
    pen = ImageDraw.Draw(image)
    if number % 3 == 1:
        for left in range(4, image.width, 42):
            _ideograph(pen, chance, left, ink)
    else:
        text = "".join(chance.choices(_LETTERS, k=image.width // 20))
        font = ImageFont.load_default(chance.randint(30, 42))
        pen.text((4, 24), text, ink, font, "lm", stroke_width=chance.choice((0, 0, 1)))
    pixels = cv2.resize(np.asarray(image), (width, 48), interpolation=cv2.INTER_AREA)
    pixels = cv2.GaussianBlur(pixels, (0, 0), chance.choice((0.1, 0.8, 1.6)))
    grain = np.random.default_rng(number).normal(0, chance.choice((0, 0, 10)), (48, width, 1))
    return np.asarray((pixels + grain).clip(0, 255), np.uint8)


def _ideograph(pen: ImageDraw.ImageDraw, chance: random.Random, left: int, ink: str) -> None:
    """Pillow's font has no Chinese, so a square is filled with strokes."""
    for _ in range(chance.randint(4, 11)):
        x0, x1, y0, y1 = (chance.randrange(0, 37, 6) for _ in range(4))
        x1, y1 = chance.choice(((x0, y1), (x1, y0), (x1, y0), (x1, y1)))
        pen.line((left + x0, 6 + y0, left + x1, 6 + y1), ink, chance.choice((2, 3)))
