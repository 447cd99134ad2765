"""A page whose right reading is known, for the health check."""

import io
import random

from PIL import Image, ImageDraw, ImageFont


def numbered_page() -> tuple[str, bytes]:
    """Some digits, and a PNG of them."""
    # Every recogniser has digits, and these look like no letter and no other digit upside down.
    digits = "".join(random.sample("23457", 5))
    image = Image.new("L", (256, 128), "white")
    ImageDraw.Draw(image).text((128, 64), digits, "black", ImageFont.load_default(36), anchor="mm")
    image.save(file := io.BytesIO(), "PNG")
    return digits, file.getvalue()
