"""Pages of extreme shapes, on the shipped detector and the full recogniser."""

from functools import partial

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont

from postprocess_ensemble.direction import better_ways
from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.weights.manifest import Manifest
from tests.support.pages import encode, numbered, render
from tests.support.paths import REPOSITORY, WEIGHTS


@pytest.fixture(scope="module")
def shipped():
    def built(kind, model):
        manifest = Manifest.read(REPOSITORY / model / "1")
        engine = partial(OpenVinoNetwork, small_inputs=kind is Recogniser)
        return kind(manifest.located(WEIGHTS), manifest, engine)

    detector, recogniser = built(Detector, "ocr_detect"), built(Recogniser, "ocr_zh")

    def read(image):
        page = decode(encode(image, "BMP"))
        boxes = detector.find(page)
        readings = recogniser.read(crop_lines(page, boxes))
        rows = better_ways(boxes, np.array([confidence for _, confidence in readings]))
        return [readings[row][0] for row in rows]

    return read


def tight(text, size, margin):
    font = ImageFont.load_default(size)
    left, top, right, bottom = font.getbbox(text)
    image = Image.new("RGB", (right - left + 2 * margin, bottom - top + 2 * margin), "white")
    ImageDraw.Draw(image).text((margin - left, margin - top), text, "black", font)
    return image


@pytest.mark.parametrize(("size", "margin"), [(12, 2), (28, 6), (40, 300), (200, 20), (600, 40)])
def test_a_lone_digit_is_read_at_any_size(size, margin, shipped):
    assert [shipped(tight(digit, size, margin)) for digit in "123456789"] == [
        [d] for d in "123456789"
    ]


@pytest.mark.parametrize(("size", "margin"), [(12, 0), (40, 0), (150, 2)])
def test_a_thin_strip_is_read(size, margin, shipped):
    text = " ".join(numbered(6))
    assert shipped(tight(text, size, margin)) == [text]


def test_small_lines_beside_a_huge_digit_are_kept(shipped):
    page = Image.new("RGB", (1100, 500), "white")
    page.paste(tight("7", 560, 20), (0, 20))
    page.paste(render(numbered(2)), (500, 200))
    assert set(shipped(page)) == {"7", *numbered(2)}


@pytest.mark.parametrize("title", ["", "Terms of sale"])
def test_dense_small_print_is_read(shipped, title):
    lines = numbered(100)
    small = render(lines[:50], lines[50:], size=36, pitch=42, column_width=720).reduce(4)
    page = Image.new("RGB", (1700, 2200), "white")
    page.paste(small, (100, 100))
    page.paste(render([title], size=40), (600, 100))
    assert sorted(shipped(page)) == sorted(filter(None, [*lines, title]))


def test_a_very_long_screenshot_loses_and_doubles_no_line(shipped):
    lines = numbered(150)
    assert sorted(shipped(render(lines, pitch=221, column_width=380))) == sorted(lines)


@pytest.mark.parametrize("degrees", [-30, -8, 3, 15, 40])
def test_tilted_lines_are_read(degrees, shipped):
    page = render(numbered(4)).rotate(degrees, Image.BICUBIC, expand=True, fillcolor="white")
    assert sorted(shipped(page)) == sorted(numbered(4))
