"""Files as people really have them."""

import io
import struct
import zlib

import pillow_heif
import pypdf
from PIL import Image

from tests.support.pages import encode, render

pillow_heif.register_heif_opener()


def document(kind, *texts, **options):
    """A page for each text. A PDF's are at 100 dots an inch."""
    first, *others = (render([text]) for text in texts)
    return encode(first, kind, save_all=True, append_images=others, resolution=100, **options)


def edited_pdf(data, edit):
    writer, file = pypdf.PdfWriter(clone_from=io.BytesIO(data)), io.BytesIO()
    edit(writer)
    writer.write(file)
    return file.getvalue()


def claiming(side):
    """A small PNG whose header says that it is huge."""
    data = encode(Image.new("RGB", (9, 9)))
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]
