"""One page of a long file as a small file of its own, so that no stage is handed the whole."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageChops

from preprocess_ensemble import pdf
from preprocess_ensemble.decode import frame_of
from preprocess_ensemble.files import Bounds, explained
from preprocess_ensemble.own_lines import OwnLine
from preprocess_ensemble.text_layer import lift_text, undrawn_lines

_MOST_LOSSLESS_BYTES = 6_000_000
_LONGEST_JPEG = 65_500
_OPEN_TIFFS = 4


@dataclass(frozen=True)
class Sheet:
    data: bytes
    """An image of one page."""
    pixels: int
    dpi: float = 0
    """Zero, unless the page was rendered."""
    own_lines: Sequence[OwnLine] = ()
    """The PDF's own text. The image lacks these."""
    undrawn: Sequence[OwnLine] = ()
    """Lines that the image lacks for want of a font."""
    witnesses: Sequence[str] = ()
    """Some of its own lines, to be compared with a reading of `witness_sheet`."""
    witness_sheet: "Sheet | None" = None


def tiff_sheet(file: Path, frame: int, key: str) -> Sheet:
    """`key` tells one file from an earlier one at the same path."""
    with explained():
        return _sheet(frame_of(_open_tiff(file, key), frame))


@lru_cache(_OPEN_TIFFS)
def _open_tiff(file: Path, key: str) -> Image.Image:
    """It remembers where each frame starts, so its headers are walked only once."""
    return Image.open(file.open("rb"), formats=["TIFF"])


def pdf_sheet(file: Path, index: int, bounds: Bounds, password: str, *, text_layer: bool) -> Sheet:
    with pdf.page_of(file, index, bounds, password) as page:
        if not text_layer:
            return replace(_sheet(page.render()), dpi=page.dpi, undrawn=undrawn_lines(page))
        lifted = lift_text(page)
    return replace(
        _sheet(lifted.rest),
        dpi=page.dpi,
        own_lines=lifted.lines,
        undrawn=lifted.undrawn,
        witnesses=lifted.witnesses,
        witness_sheet=_sheet(lifted.witness_picture) if lifted.witness_picture else None,
    )


def _sheet(image: Image.Image) -> Sheet:
    return Sheet(_packed(image), image.width * image.height)


def _packed(image: Image.Image) -> bytes:
    """Quick to write and to read, and lossless unless it is a large scan or a photograph."""
    red, green, blue = image.split()
    if not any(ImageChops.difference(red, other).getbbox() for other in (green, blue)):
        image = red
    else:
        image = Image.merge("RGB", (red, green, blue))
    image.info = {}  # with none of the file's tags, such as an orientation that has been applied
    image.save(file := io.BytesIO(), "TIFF", compression="packbits")
    if file.getbuffer().nbytes > _MOST_LOSSLESS_BYTES and max(image.size) < _LONGEST_JPEG:
        image.save(file := io.BytesIO(), "JPEG", quality=95, subsampling=0)
    return file.getvalue()
