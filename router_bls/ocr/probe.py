"""Pages that are known to be good, for finding out what else is wrong."""

import io
import random

from PIL import Image, ImageDraw, ImageFont
from typing_extensions import Unpack

from router_bls.client import BadInput, Client, Options, RouterError


def numbered_page() -> tuple[str, bytes]:
    """Some digits, and a PNG of them."""
    # Every recogniser has digits, and these look like no letter and no other digit upside down.
    digits = "".join(random.sample("23457", 5))
    image = Image.new("L", (256, 128), "white")
    ImageDraw.Draw(image).text((128, 64), digits, "black", ImageFont.load_default(36), anchor="mm")
    return digits, _png(image)


def refuses_options(client: Client, **options: Unpack[Options]) -> bool:
    """Whether a bad request's options are at fault, so that every file would fail alike."""
    try:
        client.ocr(_png(Image.new("L", (32, 32), "white")), **options)
    except RouterError as error:
        return isinstance(error, BadInput)
    return False


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG")
    return file.getvalue()
