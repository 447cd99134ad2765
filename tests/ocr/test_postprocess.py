import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from postprocess_ensemble.direction import better_ways, turned_back, viewed
from postprocess_ensemble.doubt import candidates, dispels, is_like_vietnamese
from postprocess_ensemble.fuse import RULES, Reading, best, first, fuse, vote
from postprocess_ensemble.order import reading_order


def readings(*pairs):
    return [Reading(text, score, f"m{index}", "1") for index, (text, score) in enumerate(pairs)]


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        (("2024", 1.0), ("2024年三月", 0.85)),
        (("x—+l", 0.95), ("双人茶", 0.8)),
        (("P/E()", 1.0), ("P/E(倍)", 0.95)),
        (("Weopenatnine", 0.99), ("We open at nine", 0.97)),
        (("TOTAI", 0.8), ("TOTAL", 0.99)),
    ],
)
def test_best_weighs_coverage_and_confidence(loser, winner):
    assert best(readings(loser, winner)).text == winner[0]


def test_vote_takes_the_majority_and_best_breaks_ties():
    assert vote(readings(("cat", 0.6), ("cart", 0.99), ("cat", 0.7))).model == "m2"
    assert vote(readings(("cat", 0.6), ("cart", 0.99))).text == "cart"


def test_first_takes_the_first_model_that_read_anything():
    assert fuse(readings(("", 0), ("a", 0.6), ("abc", 1)), first, 0.5).text == "a"


def test_by_default_a_very_short_line_must_be_surer():
    kept = [
        text for text in ("S6", "木", "합계", "SALE") if fuse(readings((text, 0.7)), best, None)
    ]
    assert kept == ["합계", "SALE"]
    assert fuse(readings(("S6", 0.7)), best, 0.5)


def test_filtering_a_weak_winner_does_not_crown_a_fragment():
    assert fuse(readings(("2", 0.99), ("双人茶2壶", 0.7)), best, 0.9) is None


@given(
    st.lists(st.tuples(st.text("a中 ", max_size=3), st.floats(0, 1))),
    st.sampled_from(list(RULES.values())),
    st.floats(0, 1),
)
def test_a_winner_is_one_of_the_readings_and_passes_the_filter(pairs, rule, floor):
    winner = fuse(readings(*pairs), rule, floor)
    assert winner is None or (winner in readings(*pairs) and winner.confidence >= floor)


@pytest.mark.parametrize(
    ("text", "confidence", "doubt", "is_kept"),
    [
        ("Payment is due within thirty days", 0.99, "unknown", True),
        ("Please sign mo before you leave", 0.97, "unknown", False),
        ("Please sign here before you leave", 0.97, "mirrored", True),
        ("Tel", 0.97, "unknown", True),
        ("Tel", 0.85, "mirrored", False),
        ("ขอบคุณ", 0.7, "unknown", False),
        ("ขอบคุณ", 0.85, "unknown", True),
        ("שלום", 0.6, "hebrew", True),
    ],
)
def test_what_a_doubted_reading_needs(text, confidence, doubt, is_kept):
    assert dispels(*readings((text, confidence)), doubt, is_alone=True) == is_kept


def test_vietnamese_that_has_lost_letters_is_told_from_other_languages():
    lost = ["Cà phê sa", "Trän Minh Anh", "Phm Thanh Long", "Mr Phan Văn Khái, Director", "Cám ơn"]
    others = ["The man can go", "Déjà vu à Paris", "São Paulo", "Não está disponível", "nǐ hǎo"]
    others += ["Lá em São João"]
    assert list(filter(is_like_vietnamese, lost + others)) == lost


def test_the_reading_with_more_vietnamese_letters_wins_though_it_is_less_sure():
    both = readings(("Hóa đon bán hàng", 0.99), ("Hóa đơn bán hàng", 0.9))
    assert (candidates(both, "vietnamese"), candidates(both, None)) == (both[1:], both)


def ordered(lines, degrees=0):
    """Lines are (x, row, width, text), given in their right order and shuffled here."""
    lines = [lines[index] for index in np.random.default_rng(0).permutation(len(lines))]
    unit = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    boxes = np.array([unit * [width, 26] + [x, 24 * row] for x, row, width, _ in lines])
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    order = reading_order(boxes @ [[cos, sin], [-sin, cos]], [line[3] for line in lines])
    return [lines[index] for index in order]


def prose(x, rows, width=300):
    return [(x, row, width, "some words here") for row in rows]


LAYOUTS = {
    "two columns": prose(0, range(6)) + prose(330, range(6)),
    "three columns": prose(0, range(6)) + prose(330, range(6)) + prose(660, range(3)),
    "two rows of columns": prose(0, range(2)) + prose(330, range(2)),
    "the right column starts higher": prose(0, range(2, 6)) + prose(330, range(6)),
    "paragraph gaps line up": prose(0, [0, 1, 3, 4]) + prose(330, [0, 1, 3, 4]),
    "a heading between sections": [
        *prose(200, [0]), *prose(0, [2, 3, 4]), *prose(330, [2, 3, 4]),
        *prose(0, [6], 630), *prose(0, [8, 9]), *prose(330, [8, 9]),
    ],
    "a receipt": [
        line for row in range(5) for line in [(0, row, 200, "green tea"), (400, row, 70, "RM 4.50")]
    ],
    "a table of words": [
        (x, row, 120, "Top shelf") for row in range(4) for x in (0, 200, 400)
    ],
    "a loose table of two columns": [
        (x, 1.6 * row, 150, "top shelf") for row in range(4) for x in (0, 300)
    ],
    "two addresses": [(x, row, 150, "Mill Lane") for x in (0, 400) for row in range(4)],
    "a short heading under columns": [
        *prose(0, range(6)), *prose(330, range(5)), *prose(0, [6.6], 150), *prose(0, [7.8], 630),
    ],
    "a form": [
        line for row in range(5) for line in [(0, row, 120, "My name:"), (200, row, 200, "Li Wei")]
    ],
}  # fmt: skip


@pytest.mark.parametrize("degrees", [0, 4, -4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_reading_order(layout, degrees):
    assert ordered(LAYOUTS[layout], degrees) == LAYOUTS[layout]


@given(
    st.lists(
        st.tuples(st.integers(0, 900), st.integers(0, 20), st.integers(0, 400), st.just("a b")),
        min_size=1,
        max_size=40,
    )
)
def test_ordering_loses_and_doubles_no_line(lines):
    assert sorted(ordered(lines)) == sorted(lines)


def in_order(lines):
    """Lines are (left, top, right, bottom, text), given in their right order."""
    boxes = np.array([[[a, b], [c, b], [c, d], [a, d]] for a, b, c, d, _ in lines[::-1]], float)
    return reading_order(boxes, [line[4] for line in lines[::-1]]) == list(range(len(lines)))[::-1]


def test_vertical_chinese_runs_from_the_right_under_its_heading():
    columns = [(x, 60, x + 30, 400, "绿茶在春天采摘并在当天烘干") for x in (200, 160, 120, 80)]
    assert in_order([(90, 0, 220, 30, "海港茶馆"), *columns, (120, 420, 190, 440, "第一页")])


def test_a_large_heading_starts_a_new_pair_of_columns():
    def columns(top):
        return [(x, top + y, x + 300, top + y + 26, "a b") for x in (0, 330) for y in (0, 24, 48)]

    assert in_order([*columns(0), (0, 100, 90, 136, "Sport"), *columns(140)])


def test_right_to_left_rows_and_columns_start_at_the_right():
    words = "مرحبا بكم في المدينة"
    assert in_order([(300, 0, 400, 26, "السعر:"), (0, 0, 90, 26, "12.50")])
    assert in_order([(x, y, x + 300, y + 26, words) for x in (330, 0) for y in (0, 24, 48)])


@given(st.integers(0, 3), st.integers(0, 6), st.integers(0, 3))
def test_a_box_on_a_turned_page_goes_back_to_where_it_was(turns, x, y):
    page = np.zeros((5, 9))
    page[y, x : x + 2] = 1
    turned = np.rot90(page, turns)
    (top, left), (bottom, right) = np.argwhere(turned)[[0, -1]] + [[0], [1]]
    box = np.array([[[left, top], [right, top], [right, bottom], [left, bottom]]])
    [back], size = turned_back(box, turned.shape[::-1], turns)
    [back] = viewed(back[np.newaxis])
    assert (back.tolist(), size) == ([[x, y], [x + 2, y], [x + 2, y + 1], [x, y + 1]], [9, 5])


@pytest.mark.parametrize(
    ("confidences", "kept"),
    [
        ((0.7, 0.99), 1),
        ((0.98, 0.99), 0),
        ((0.3, 0.6), 0),
        ((np.nan, 0.9), 0),
        ((np.nan, 0.99), 1),
        ((0.6, np.nan), 1),
        ((0.8, np.nan), 0),
    ],
)
def test_a_line_read_both_ways_up_is_turned_only_for_a_sure_and_better_reading(confidences, kept):
    box = np.array([[0, 0], [90, 0], [90, 20], [0, 20]])
    boxes = np.array([box, np.roll(box, 2, axis=0), box + 30])
    assert better_ways(boxes, np.array([*confidences, 1])).tolist() == [kept, 2]
