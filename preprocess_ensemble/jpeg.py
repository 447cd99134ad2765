"""Some cameras and uploads leave the last bytes off a JPEG, which loses nothing that matters."""

import io

from PIL import Image

_START_OF_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_LAST_SCAN = 63, 0  # its highest frequency, and its lowest bit
_BLOCK_ROWS = 16
_FILLER = 128, 128, 128  # what the decoder puts where data is missing


def with_its_end(image: Image.Image, data: bytes) -> Image.Image:
    """The same image, with an end marker if it is a JPEG that lacks little else."""
    scan = data.rfind(_START_OF_SCAN) if image.format == "JPEG" else -1
    if scan < 0 or data.find(_END, scan) >= 0:
        return image
    mended = Image.open(io.BytesIO(data + _END), formats=["JPEG"])
    if image.info.get("progressive"):  # each scan sharpens the whole picture
        header_end = scan + 2 + int.from_bytes(data[scan + 2 : scan + 4], "big")
        is_whole = (data[header_end - 2], data[header_end - 1] & 0xF) == _LAST_SCAN
    else:
        above_last_blocks = mended.width - 1, max(0, mended.height - _BLOCK_ROWS - 2)
        is_whole = mended.mode != "CMYK" and (
            mended.convert("RGB").getpixel(above_last_blocks) != _FILLER
        )
    return mended if is_whole else image
