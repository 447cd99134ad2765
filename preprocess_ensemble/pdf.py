"""A page of a PDF as an image."""

import math
import threading
from contextlib import closing

import pypdfium2 as pdfium
from PIL import Image

from preprocess_ensemble.files import Bounds, File, UnreadableImage

DPI = 200
_POINTS_AN_INCH = 72
_LOCKED = (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY)
_one_at_a_time = threading.Lock()  # PDFium is not safe between threads


def count_pages(file: File, bounds: Bounds) -> int:
    with _one_at_a_time, closing(_opened(file)) as document:
        bounds.check_pages(len(document))
        return len(document)


def render(file: File, index: int, bounds: Bounds) -> tuple[Image.Image, float]:
    """The page as a viewer shows it, filled-in forms included, and its dots an inch."""
    with _one_at_a_time, closing(_opened(file)) as document:
        document.init_forms()
        try:
            page = document[index]
            for picture in page.get_objects([pdfium.raw.FPDF_PAGEOBJ_IMAGE]):
                bounds.check_pixels(*picture.get_px_size())
            width, height = (max(1, side) / _POINTS_AN_INCH for side in page.get_size())
            fitting = math.sqrt(file.pixels / (width * height))
            dpi = min(DPI, math.floor(100 * fitting) / 100)
            with closing(page.render(dpi / _POINTS_AN_INCH, rev_byteorder=True)) as bitmap:
                return bitmap.to_pil().convert("RGB"), dpi
        except (pdfium.PdfiumError, ValueError) as error:
            if isinstance(error, UnreadableImage):
                raise
            raise UnreadableImage("the PDF's page is damaged") from error


def _opened(file: File) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(file.data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in _LOCKED
        cause = "locked with a password" if locked else "damaged, cut short or without pages"
        raise UnreadableImage(f"the PDF is {cause}") from error
