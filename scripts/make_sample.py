"""Render docs/sample.png. Give it a font with Chinese in it, such as Noto Sans CJK."""

import sys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

TITLE = "Harbour Tea House 海港茶馆"
ENGLISH = (
    "We open at nine every morning.",
    "Green tea is picked in the spring",
    "and dried on the very same day.",
    "A pot for two costs 48 yuan.",
)
CHINESE = (
    "我们每天早上九点开门。",
    "绿茶在春天采摘，",
    "并在当天烘干。",
    "双人茶一壶四十八元。",
)
FOOTER = "Thank you for coming, and please visit us again soon."


def main(font_file: str) -> None:
    page = Image.new("L", (1000, 480), 250)
    pen = ImageDraw.Draw(page)
    large, small = (ImageFont.truetype(font_file, size, index=2) for size in (44, 27))
    pen.text((500, 70), TITLE, 20, large, anchor="mm")
    for left, column in ((60, ENGLISH), (600, CHINESE)):
        for row, text in enumerate(column):
            pen.text((left, 150 + 50 * row), text, 20, small)
    pen.text((500, 420), FOOTER, 20, small, anchor="mm")
    page.save(Path(__file__).parent.parent / "docs" / "sample.png", optimize=True)


if __name__ == "__main__":
    main(sys.argv[1])
