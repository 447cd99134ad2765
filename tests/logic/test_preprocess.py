import base64
import struct
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from preprocess_ensemble.boxes import Thresholds
from preprocess_ensemble.crop import LINE_HEIGHT, crop_lines
from preprocess_ensemble.decode import FORMATS, UnreadableImage, decode
from preprocess_ensemble.detect import find_lines
from tests.support.pages import encode, render

PAGE = render(["Some text to decode"])
GREY = PAGE.convert("L")


def on_transparency(colour):
    image = Image.new("RGBA", PAGE.size, colour)
    image.putalpha(ImageOps.invert(GREY))
    return encode(image)


def sideways():
    exif = Image.Exif()
    exif[0x0112] = 6
    return encode(PAGE.rotate(90, expand=True), "JPEG", exif=exif, quality=95)


SAME_PAGE = {
    **{kind: encode(PAGE, kind) for kind in FORMATS},
    "base64": base64.b64encode(encode(PAGE)),
    "wrapped data URL": b"data:image/png;base64," + base64.encodebytes(encode(PAGE)),
    "EXIF rotation": sideways(),
    "transparency": on_transparency("black"),
    "16 bits": encode(Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257)),
    "CMYK": encode(PAGE.convert("CMYK"), "TIFF"),
}


@pytest.mark.parametrize("kind", SAME_PAGE)
def test_a_page_decodes_as_a_viewer_shows_it(kind):
    assert np.abs(decode(SAME_PAGE[kind]) - np.asarray(PAGE, int)).mean() < 1


def test_light_text_on_transparency_stays_visible():
    assert np.abs(decode(on_transparency("white")) - (255 - np.asarray(PAGE, int))).mean() < 1


def test_pixels_are_bgr():
    assert decode(encode(Image.new("RGB", (1, 1), "red"))).tolist() == [[[0, 0, 255]]]


def claiming(side):
    data = encode(PAGE)
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"hello", "not an image"),
        (b"%PDF-1.7", "a PDF"),
        (encode(PAGE)[:400], "damaged or cut short"),
        (claiming(10_000), "10000 by 10000"),
        (claiming(100_000), "more than 80,000,000 pixels"),
        (encode(PAGE, "TIFF", save_all=True, append_images=[PAGE]), "several pages"),
    ],
    ids=range(7),
)
def test_a_bad_file_is_refused_with_its_cause(data, cause):
    with pytest.raises(UnreadableImage, match=cause):
        decode(data)


def dark_is_text(pixels):
    assert pixels.shape[0] % 32 == pixels.shape[1] % 32 == 0
    assert pixels.shape[0] * pixels.shape[1] < 1_300_000
    return (pixels[..., 0] < 128).astype(np.float32)


@settings(max_examples=25)
@given(st.integers(100, 2500), st.integers(100, 6000))
def test_tiles_lose_and_double_no_line(width, height):
    page = np.full((height, width, 3), 255, np.uint8)
    tops = range(20, height - 40, 45)
    for top in tops:
        page[top : top + 15, 10:-10] = 0
    boxes = find_lines(page, dark_is_text, Thresholds(0.2, 0.45, 0))
    assert sorted(boxes[:, :, 1].mean(axis=1)) == pytest.approx([top + 7.5 for top in tops], abs=3)


@pytest.mark.parametrize("degrees", [0, 20, -20, -90])
def test_a_crop_is_upright_and_of_one_height(degrees):
    page = np.full((600, 600, 3), 255, np.uint8)
    page[280:300, 200:300] = 0  # the top left quarter of a 200 by 40 line
    page[320:322, 200:400] = page[278:280, 200:400] = 255
    turn = cv2.getRotationMatrix2D((299.5, 299.5), degrees, 1)
    box = np.array([[200, 280], [400, 280], [400, 320], [200, 320]]) @ turn[:, :2].T + turn[:, 2]
    box = np.roll(box, 1 if degrees == -90 else 0, axis=0)  # boxes start at the top left
    [crop] = crop_lines(cv2.warpAffine(page, turn, (600, 600)), box[np.newaxis])
    assert crop.shape == (LINE_HEIGHT, 240, 3)
    assert crop[3:21, 3:117].max() < 30
    assert min(crop[27:].min(), crop[:, 123:].min()) > 225
