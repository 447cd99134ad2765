"""What a file is, from its content, and how large its pages are. Nothing is decoded here."""

import base64
import binascii
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

import pillow_heif
from PIL import Image, UnidentifiedImageError

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "HEIF", "JPEG2000", "PPM")
PDF_PIXELS = 16_000_000  # a larger page is rendered more coarsely

_USUAL_NAMES = {"HEIF": "HEIC", "JPEG2000": "JPEG 2000", "PPM": "PNM"}
_DATA_URL = re.compile(rb"^\s*data:[^,]{0,200},", re.IGNORECASE)
_SUBFILE_TYPE, _TILE_WIDTH, _TILE_LENGTH = 254, 322, 323  # TIFF tags
_THUMBNAIL_OR_MASK = 0b101

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
Image.MAX_IMAGE_PIXELS = None  # `Bounds` takes its place
warnings.filterwarnings("ignore", module=r"PIL\.")  # about odd metadata


class UnreadableImage(ValueError):
    """The message says what is wrong with the file, for its sender to read."""


@dataclass(frozen=True)
class Bounds:
    pixels: int = 80_000_000
    pages: int = 2000

    def check_pixels(self, width: int, height: int) -> None:
        if width * height > self.pixels:
            raise UnreadableImage(
                f"the image is {width} by {height}, more than the limit of {self.pixels:,} pixels"
            )

    def check_pages(self, pages: int) -> None:
        if pages > self.pages:
            raise UnreadableImage(f"the file has more than the limit of {self.pages:,} pages")


@dataclass(frozen=True)
class File:
    data: bytes
    """No longer base64, if it came so."""
    is_pdf: bool
    frames: tuple[int, ...]
    """Which of an image's frames are pages. A PDF's are counted only when it is opened."""
    pixels: int
    """The most that a page can come to."""

    @classmethod
    def of(cls, data: bytes, bounds: Bounds) -> "File":
        if not data:
            raise UnreadableImage("the file is empty")
        with explained():
            if file := _identified(data, bounds) or _identified(_from_base64(data), bounds):
                return file
        known = ", ".join(_USUAL_NAMES.get(name, name) for name in FORMATS)
        raise UnreadableImage(f"the file is not an image in a known format ({known}), nor a PDF")

    def open(self) -> Image.Image:
        return Image.open(io.BytesIO(self.data), formats=FORMATS)


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except (UnreadableImage, MemoryError):
        raise
    except Exception as error:  # decoders raise many kinds
        raise UnreadableImage("the image is damaged or cut short") from error


def _identified(data: bytes, bounds: Bounds) -> File | None:
    try:
        image = Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        is_pdf = b"%PDF-" in data[:1024]
        return File(data, True, (), min(PDF_PIXELS, bounds.pixels)) if is_pdf else None
    sizes = {}
    for frame in _pages(image, bounds):
        bounds.check_pixels(*image.size)
        sizes[frame] = image.width * image.height
    return File(data, False, tuple(sizes), max(sizes.values()))


def _pages(image: Image.Image, bounds: Bounds) -> Iterator[int]:
    """Only a TIFF has several. Of an animation or a burst, a viewer shows one frame."""
    if image.format != "TIFF":
        yield image.tell()
        return
    with suppress(EOFError):
        for frame in count():
            image.seek(frame)
            bounds.check_pages(frame + 1)
            tags = image.tag_v2  # type: ignore[attr-defined]
            bounds.check_pixels(tags.get(_TILE_WIDTH, 0), tags.get(_TILE_LENGTH, 0))
            if not (frame and tags.get(_SUBFILE_TYPE, 0) & _THUMBNAIL_OR_MASK):
                yield frame


def _from_base64(data: bytes) -> bytes:
    """With line breaks or a `data:` prefix, in either alphabet, padded or not."""
    letters = _DATA_URL.sub(b"", data).translate(bytes.maketrans(b"-_", b"+/"), b" \t\r\n=")
    try:
        return base64.b64decode(letters + b"=" * (-len(letters) % 4), validate=True)
    except binascii.Error:
        return b""
