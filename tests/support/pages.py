"""Pages rendered for the tests, in the font that Pillow carries."""

import io

from PIL import Image, ImageDraw, ImageFont

from scripts.make_sample import CHINESE, ENGLISH, FOOTER, TITLE

SAMPLE_LINES = [TITLE, *ENGLISH, *CHINESE, FOOTER]
_WORDS = [
    "river",
    "garden",
    "market",
    "window",
    "silver",
    "orange",
    "planet",
    "harbour",
    "meadow",
    "castle",
]


def render(*columns, size=24, pitch=40, column_width=520):
    height = max(map(len, columns)) * pitch + 60
    page = Image.new("RGB", (column_width * len(columns) + 40, height), "white")
    pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
    for index, lines in enumerate(columns):
        for row, text in enumerate(lines):
            pen.text((30 + index * column_width, 30 + row * pitch), text, "black", font)
    return page


def encode(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def page(*lines):
    return encode(render(lines))


def numbered(count):
    return [f"{_WORDS[n % 10]} and {_WORDS[n // 10 % 10]} number {200 + n}" for n in range(count)]
