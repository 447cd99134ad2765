"""Render docs/scripts.png. Give it a folder with the fonts named below somewhere in it.

In Debian they are in fonts-dejavu-core, fonts-lohit-deva, fonts-nanum, fonts-tlwg-garuda-ttf and
fonts-wqy-microhei, and the folder is /usr/share/fonts. Pillow needs libfribidi0 to lay them out.
"""

import sys
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

PITCH = 60
"""Each line lies in a strip of this many rows."""


class Line(NamedTuple):
    script: str
    recogniser: str
    font: str
    text: str


LINES = (
    Line("latin", "base", "DejaVuSans.ttf", "Your order was sent this morning"),
    Line("chinese", "base", "wqy-microhei.ttc", "您的订单已于今天上午发出"),
    Line("cyrillic", "ocr_ru", "DejaVuSans.ttf", "Ваш заказ отправлен сегодня утром"),
    Line("greek", "ocr_el", "DejaVuSans.ttf", "Η παραγγελία σας στάλθηκε σήμερα το πρωί"),
    Line("korean", "ocr_ko", "NanumGothic.ttf", "주문하신 물건을 오늘 아침에 보냈습니다"),
    Line("arabic", "ocr_ar", "DejaVuSans.ttf", "رقم الطلب 4721 من شركة Blue River في دبي"),
    Line("arabic", "ocr_ar", "DejaVuSans.ttf", "السعر 12.50 درهم (مع الضريبة) فقط"),
    Line("devanagari", "ocr_hi", "Lohit-Devanagari.ttf", "आपका सामान आज सुबह भेज दिया गया"),
    Line("thai", "ocr_th", "Garuda.ttf", "สินค้าของคุณกำลังเดินทางจากโรงงาน"),
    Line("vietnamese", "ocr_vi", "DejaVuSans.ttf", "Đơn hàng của bạn đã được gửi sáng nay"),
)


def main(fonts: Path) -> None:
    page = Image.new("L", (720, PITCH * len(LINES)), 250)
    pen = ImageDraw.Draw(page)
    for row, line in enumerate(LINES):
        file = next(fonts.rglob(line.font))
        font = ImageFont.truetype(file, 28, layout_engine=ImageFont.Layout.RAQM)
        pen.text((30, PITCH * row + 40), line.text, 20, font, anchor="ls")
    page.save(Path(__file__).parent.parent / "docs" / "scripts.png", optimize=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
