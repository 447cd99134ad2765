"""Files as people really have them."""

import io
import struct
import zlib

import pillow_heif
import pypdf
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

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


def typeset(*pages, to_unicode=None, rotate=0):
    """A PDF of 400 by 200 points, with a page for each content stream. /F is Helvetica."""
    writer, file = pypdf.PdfWriter(), io.BytesIO()
    names = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    font = DictionaryObject({NameObject(key): NameObject(name) for key, name in names.items()})
    if to_unicode:
        pairs = " ".join(f"<{ord(a):02x}> <{ord(b):04x}>" for a, b in to_unicode.items())
        table = f"begincmap {len(to_unicode)} beginbfchar {pairs} endbfchar endcmap"
        font[NameObject("/ToUnicode")] = writer._add_object(_stream(table))
    fonts = DictionaryObject({NameObject("/F"): writer._add_object(font)})
    for content in pages:
        page = writer.add_blank_page(400, 200)
        page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
        page[NameObject("/Contents")] = writer._add_object(_stream(content).flate_encode())
        page.rotate(rotate)
    writer.write(file)
    return file.getvalue()


def shown(text, x=30, y=150, before=""):
    return f"q BT {before} /F 14 Tf {x} {y} Td ({text}) Tj ET Q "


def _stream(text):
    stream = DecodedStreamObject()
    stream.set_data(text.encode())
    return stream


ENDLESS = "/DeviceRGB CS 300 w 1 J [0.01 0.01] 0 d " + "0 0 m 400 200 l S " * 20_000
"""Content that takes PDFium many minutes to draw."""
