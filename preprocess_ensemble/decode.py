"""From a file's bytes to the pixels that a viewer would show."""

from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageOps

from preprocess_ensemble import pdf
from preprocess_ensemble.arrays import Array
from preprocess_ensemble.colour import to_rgb
from preprocess_ensemble.files import Bounds, File, UnreadableImage, explained

_USUAL_BOUNDS = Bounds()


class Page(NamedTuple):
    image: Image.Image
    """RGB, and turned as its metadata says."""
    of_pages: int
    dpi: float
    """Zero, unless the page was rendered."""

    def pixels(self, quarter_turns: int = 0) -> Array:
        """BGR, turned anticlockwise."""
        return cv2.cvtColor(np.rot90(np.asarray(self.image), quarter_turns), cv2.COLOR_RGB2BGR)


def open_page(data: bytes, number: int | None = None, bounds: Bounds = _USUAL_BOUNDS) -> Page:
    """Pages count from 1. With no number, the file must have just one."""
    file = File.of(data, bounds)
    pages = pdf.count_pages(file, bounds) if file.is_pdf else len(file.frames)
    if number is None and pages > 1:
        raise UnreadableImage(f"the file has {pages} pages, and this takes one at a time")
    if number is not None and not 1 <= number <= pages:
        raise UnreadableImage(f"there is no page {number}, since the file has {pages}")
    index = (number or 1) - 1
    if file.is_pdf:
        image, dpi = pdf.render(file, index, bounds)
        return Page(image, pages, dpi)
    with explained():
        image = file.open()
        image.seek(file.frames[index])
        ImageOps.exif_transpose(image, in_place=True)
        image.load()
        return Page(to_rgb(image), pages, 0)


def decode(data: bytes) -> Array:
    """BGR pixels from a file of one page, or its base64."""
    return open_page(data).pixels()
