"""One page of a long file as a small file of its own, so that no stage is handed the whole."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image, ImageChops

from preprocess_ensemble import pdf
from preprocess_ensemble.decode import frame
from preprocess_ensemble.files import Bounds, File
from preprocess_ensemble.text_layer import OwnLine, lift_text, undrawn_lines

_MOST_LOSSLESS_BYTES = 6_000_000
_LONGEST_JPEG = 65_500


@dataclass(frozen=True)
class Sheet:
    data: bytes
    """An image of one page."""
    pixels: int
    dpi: float = 0
    """Zero, unless the page was rendered."""
    own_lines: Sequence[OwnLine] = ()
    """The PDF's own text. The image lacks these, apart from the witnesses."""
    undrawn: Sequence[OwnLine] = ()
    """Lines that the image lacks for want of a font."""


def sheet_of(
    file: File, number: int, bounds: Bounds, password: str = "", *, text_layer: bool = False
) -> Sheet:
    if not file.is_pdf:
        image = frame(file, number - 1)
        return Sheet(_packed(image), image.width * image.height)
    with pdf.page_of(file, number - 1, bounds, password) as page:
        own, undrawn, image = (
            lift_text(page) if text_layer else ([], undrawn_lines(page), page.render())
        )
        return Sheet(_packed(image), image.width * image.height, page.dpi, own, undrawn)


def _packed(image: Image.Image) -> bytes:
    """Quick to write and to read, and lossless unless it is a large scan or a photograph."""
    red, green, blue = image.split()
    if not any(ImageChops.difference(red, other).getbbox() for other in (green, blue)):
        image = red
    image.info.clear()  # such as an orientation that has been applied
    image.save(file := io.BytesIO(), "TIFF", compression="packbits")
    if file.getbuffer().nbytes > _MOST_LOSSLESS_BYTES and max(image.size) < _LONGEST_JPEG:
        image.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()
