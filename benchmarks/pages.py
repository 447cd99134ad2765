"""Pages rendered for the benchmarks and the tests, in the font that Pillow carries."""

import io
from collections.abc import Sequence
from typing import Any

from PIL import Image, ImageDraw, ImageFont

_WORDS = ("river", "garden", "market", "window", "silver",
          "orange", "planet", "harbour", "meadow", "castle")  # fmt: skip


def render(
    *columns: Sequence[str], size: int = 24, pitch: int = 40, column_width: int = 520
) -> Image.Image:
    height = max(map(len, columns)) * pitch + 60
    page = Image.new("RGB", (column_width * len(columns) + 40, height), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    for index, lines in enumerate(columns):
        for row, text in enumerate(lines):
            pen.text((30 + index * column_width, 30 + row * pitch), text, "black", font)
    return page


def encode(image: Image.Image, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def page(*lines: str) -> bytes:
    return encode(render(lines))


def numbered(count: int) -> list[str]:
    return [f"{_WORDS[n % 10]} and {_WORDS[n // 10 % 10]} number {200 + n}" for n in range(count)]
