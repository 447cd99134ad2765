"""Any kind of pixel as 8-bit RGB."""

import numpy as np
from PIL import Image, ImageFilter

_BACKDROPS = (255, 0, 128)
_FAINT = 64  # grey levels from the backdrop


def to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these deep greys to 255
        grey = np.nan_to_num(np.asarray(image, np.float32)).clip(0)
        image = Image.fromarray((grey * (255 / (grey.max() or 1))).astype(np.uint8))
    if not image.has_transparency_data:
        return image if image.mode == "RGB" else image.convert("RGB")
    image = image.convert("RGBA")
    flat = Image.new("RGB", image.size, (_backdrop(image),) * 3)
    flat.paste(image, mask=image)
    return flat


def _backdrop(image: Image.Image) -> int:
    """White, black or grey: the first on which whatever borders the transparency still shows."""
    alpha = image.getchannel("A")
    if alpha.getextrema() == (255, 255):
        return _BACKDROPS[0]
    opacity, round_it = np.asarray(alpha), np.asarray(alpha.filter(ImageFilter.BoxBlur(2)))
    most = int(opacity.max())
    edges = np.asarray(image.convert("L"))[(opacity > most // 2) & (round_it < 0.9 * most)]
    lost = [np.sum(np.abs(edges.astype(np.int16) - level) < _FAINT) for level in _BACKDROPS]
    bearable = max(min(lost), 0.02 * len(edges))
    return next(level for level, count in zip(_BACKDROPS, lost, strict=True) if count <= bearable)
