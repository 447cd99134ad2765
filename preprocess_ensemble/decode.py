"""From a file's bytes to the pixels that a viewer would show."""

import base64
import binascii
import io
import re
import warnings

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from preprocess_ensemble.arrays import Array

FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF")
MAX_PIXELS = 80_000_000

_DATA_URL = re.compile(rb"^data:[^,]{0,100},")


class UnreadableImage(ValueError):
    """The message says what is wrong with the file, for its sender to read."""


def decode(data: bytes) -> Array:
    """BGR pixels from an image file or its base64."""
    return cv2.cvtColor(np.asarray(open_image(data)), cv2.COLOR_RGB2BGR)


def open_image(data: bytes) -> Image.Image:
    """An upright RGB image."""
    if not data:
        raise UnreadableImage("the file is empty")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about odd metadata, or a size that is checked below
            image = _identify(data)
            _check_size(image)
            ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except UnreadableImage:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"the image has more than {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's decoders raise many kinds
        raise UnreadableImage("the image is damaged or cut short") from error


def _identify(data: bytes) -> Image.Image:
    try:
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except UnidentifiedImageError:
        pass
    try:
        data = base64.b64decode(b"".join(_DATA_URL.sub(b"", data).split()), validate=True)
        return Image.open(io.BytesIO(data), formats=FORMATS)
    except (binascii.Error, UnidentifiedImageError) as error:
        found = "a PDF, not" if data.startswith(b"%PDF") else "not"
        raise UnreadableImage(
            f"the file is {found} an image in a known format ({', '.join(FORMATS)})"
        ) from error


def _check_size(image: Image.Image) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise UnreadableImage(
            f"the image is {image.width} by {image.height}, more than {MAX_PIXELS:,} pixels"
        )
    if image.format == "TIFF" and getattr(image, "is_animated", False):
        raise UnreadableImage("the TIFF has several pages; send them one at a time")


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these deep greys to 255
        grey = np.asarray(image, np.float32)
        image = Image.fromarray((grey.clip(0) * (255 / (grey.max() or 1))).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, _backdrop(image)), image)
    return image.convert("RGB")


def _backdrop(image: Image.Image) -> str:
    """White, unless everything that shows is light and would vanish on it."""
    visible = np.asarray(image.convert("L"))[np.asarray(image.getchannel("A")) > 127]
    return "black" if visible.size and visible.min() > 160 else "white"
