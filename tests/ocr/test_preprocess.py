import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from preprocess_ensemble.boxes import Thresholds
from preprocess_ensemble.crop import LINE_HEIGHT, crop_lines
from preprocess_ensemble.detect import find_lines
from preprocess_ensemble.orient import oriented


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
    [crop] = crop_lines(cv2.warpAffine(page, turn, (600, 600)), box[np.newaxis])
    assert crop.shape == (LINE_HEIGHT, 240, 3)
    assert crop[3:21, 3:117].max() < 30
    assert min(crop[27:].min(), crop[:, 123:].min()) > 225


def test_lines_are_cut_from_a_page_too_long_for_opencv_to_warp():
    page = np.full((40_000, 60, 3), 255, np.uint8)
    page[39_000:39_020] = 0
    box = np.array([[0, 39_000], [60, 39_000], [60, 39_020], [0, 39_020]], np.float32)
    whole = np.array([[60, 0], [60, 40_000], [0, 40_000], [0, 0]], np.float32)
    line, everything = crop_lines(page, np.array([box, whole]))
    assert line[3:-3].max() == 0
    assert everything.min() < 128 < everything.mean()


@pytest.mark.parametrize(("marks", "ways"), [(1, 1), (3, 2)])
def test_a_slender_box_is_turned_only_if_it_holds_several_marks(marks, ways):
    page = np.full((100, 100, 3), 255, np.uint8)
    for rows in np.array_split(np.arange(25, 70), marks):
        page[rows[2:], 48:53] = 0
    box = np.array([[[40, 20], [60, 20], [60, 75], [40, 75]]], np.float32)
    found = oriented(page, box, lambda crops: np.zeros(len(crops)))
    assert (len(found), (found[0] == box[0]).all()) == (ways, marks == 1)


@pytest.mark.parametrize(
    ("odds", "crops"), [((-5, -1), 4), ((-5, 2), 4), ((-5, 8), 3), ((3, -1), 2)]
)
def test_every_line_of_a_page_that_may_be_upside_down_is_read_both_ways(odds, crops):
    box = np.array([[20, 20], [380, 20], [380, 50], [20, 50]], np.float32)
    page, boxes = np.full((150, 400, 3), 255, np.uint8), np.array([box, box + np.array([0, 60])])
    assert len(oriented(page, boxes, lambda _: np.array(odds))) == crops


@pytest.mark.parametrize(("mark_top", "box_top"), [(56, 50), (48, 46), (20, 50)])
def test_a_box_is_raised_over_an_accent_but_not_into_the_line_above(mark_top, box_top):
    page = np.full((150, 400, 3), 255, np.uint8)
    page[66:90, 30:370:9] = page[mark_top:62, 100:106] = 0
    box = np.array([[[20, 50], [380, 50], [380, 98], [20, 98]]], np.float32)
    upside_down, both = np.rot90(page, 2).copy(), np.vstack([(400, 150) - box[:, [2, 3, 0, 1]]] * 2)
    found, _ = oriented(upside_down, both, lambda crops: np.full(len(crops), -9))
    assert (150 - found[:, 1]).tolist() == [box_top] * 2 + [148 - box_top] * 2
