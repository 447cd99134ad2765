"""Scripts other than Latin and Chinese, with no server."""

import shutil

import numpy as np
import pytest
from PIL import Image

from postprocess_ensemble.direction import Legibility
from postprocess_ensemble.fuse import Reading, best
from postprocess_ensemble.script import script_of
from router_bls.ocr.networks.alphabet import decode, with_lost_spaces
from router_bls.ocr.networks.bidi import logical_order
from router_bls.ocr.networks.tesseract import Tesseract
from router_bls.ocr.networks.words import Word, as_they_stand, merged, text_of
from router_bls.protocol.errors import SetupError
from router_bls.weights.manifest import MANIFEST, Manifest
from router_bls.weights.tessdata import TESSDATA_VARIABLE, Tessdata, find_tessdata, how_to_install
from scripts.make_scripts_sample import LINES, PITCH
from tests.support.paths import SCRIPTS, tessdata


def test_a_texts_script():
    assert [script_of(line.text) for line in LINES] == [line.script for line in LINES]
    expected = {
        "12.50 €": None,
        "The angle α is smaller than before": "latin",
        "Crème brûlée, １２ Ａ": "latin",
        "Samsung Galaxy 구매": "korean",
        "東京都に行く": "japanese",
        "שלום": "hebrew",
    }
    assert {text: script_of(text) for text in expected} == expected


@pytest.mark.parametrize(
    ("loser", "winner"),
    [
        (("ToBap Ha ckape", 0.98), ("Товар на складе", 0.86)),
        (("Tong so tien", 0.99), ("Tổng số tiền", 0.9)),
        (("ТОТАГ", 0.6), ("TOTAL", 0.99)),
    ],
)
def test_the_better_reading_is_not_the_surer_lookalike(loser, winner):
    assert best([Reading(*each, "m", "1") for each in (loser, winner)]).text == winner[0]


@pytest.mark.parametrize(
    ("visual", "typed"),
    [
        (["اليوم", "iPhone 15 Pro", "اشترى"], "اشترى iPhone 15 Pro اليوم"),
        (["10:30", "الساعة", "2024/03/15", "التاريخ"], "التاريخ 2024/03/15 الساعة 10:30"),
        (["Microsoft Office", "موقعنا", "زوروا"], "زوروا موقعنا Microsoft Office"),
        (["Name:", "محمد"], "Name: محمد"),
        (["ريال", "٤٥٦٧", "المبلغ"], "المبلغ ٤٥٦٧ ريال"),
    ],
)
def test_numbers_and_latin_runs_keep_their_direction_in_arabic(visual, typed):
    """`visual` has the pieces from the left. An Arabic word is turned round here."""
    glyphs = (piece[::-1] if script_of(piece) == "arabic" else piece for piece in visual)
    assert logical_order(" ".join(glyphs)) == typed


def words(*each):
    return as_they_stand([Word(left, right, text, True, sure) for left, right, text, sure in each])


def test_english_mends_an_unsure_word_and_spoils_no_other():
    korean = words((0, 90, "물건을", 0.92), (100, 200, "60016", 0.3), (210, 300, "보냄", 0.7))
    english = words((0, 90, "SUS", 0.95), (100, 300, "Google", 0.96), (210, 300, "HE", 0.72))
    assert text_of(merged(korean, english)) == "물건을 Google 보냄"


def test_a_line_that_nothing_could_try_says_nothing_of_which_way_up_a_page_is():
    boxes = np.array([[[0, y], [90, y], [90, y + 9], [0, y + 9]] for y in (0, 20)], float)
    assert Legibility.of(boxes, np.array([np.nan, 0.95])).sureness == pytest.approx(0.95)
    assert not Legibility.of(boxes, np.full(2, np.nan)).is_doubtful


@pytest.mark.parametrize(
    ("as_it_came", "flipped", "is_turned"),
    [(0.3, 0.6, True), (0.8, 0.92, True), (0.3, 0.4, False), (0.8, 0.82, False)],
)
def test_a_page_is_turned_if_that_lifts_much_of_the_doubt(as_it_came, flipped, is_turned):
    assert Legibility(as_it_came, 0).is_upside_down(flipped) == is_turned


def test_the_first_choice_that_is_whole_is_taken_and_the_weights_folder_comes_first(
    tmp_path, monkeypatch
):
    system, own = tmp_path / "system", tmp_path / "tessdata"
    monkeypatch.setenv(TESSDATA_VARIABLE, str(system))
    found = [find_tessdata(["kor+eng", "kor"], tmp_path)]
    for folder, name in ((system, "kor"), (system, "eng"), (own, "kor")):
        folder.mkdir(exist_ok=True)
        (folder / f"{name}.traineddata").touch()
        found.append(find_tessdata(["kor+eng", "kor"], tmp_path))
    assert found == [None, (system, ["kor"]), (system, ["kor", "eng"]), (own, ["kor"])]


def test_what_to_install():
    assert "tesseract-ocr-script-cyrl tesseract-ocr-eng`" in how_to_install("Cyrillic+eng")
    assert "tesseract-ocr-chi-tra`" in how_to_install("chi_tra")
    assert "apt" not in how_to_install("Tamil")


@pytest.mark.parametrize("text", ["precision: low", "tesseract: ../eng", "tesseract: kor+"])
def test_a_manifest_names_weights_or_languages(tmp_path, text):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(SetupError, match=r"weights\.yaml: (weights|tesseract): "):
        Manifest.read(tmp_path)


def test_damaged_language_data_is_refused(tmp_path):
    shutil.copy(tessdata("kor").folder / "kor.traineddata", tmp_path)
    (tmp_path / "eng.traineddata").write_bytes(b"junk")
    with pytest.raises(SetupError, match=r"cannot load eng\.traineddata"):
        Tesseract(Tessdata(tmp_path, ["kor", "eng"]))


def test_tesseract_reads_light_on_dark_and_is_unsure_of_what_is_no_line():
    row = next(row for row, line in enumerate(LINES) if line.script == "korean")
    strip = Image.open(SCRIPTS).convert("RGB").crop((24, PITCH * row + 12, 520, PITCH * row + 50))
    line = np.asarray(strip.resize((620, 48)))
    reader = Tesseract(tessdata("kor+eng"))
    dark, light, *junk = reader.read([line, 255 - line, line[:, :1], line * 0])
    assert dark[0] == light[0] == LINES[row].text
    assert max(confidence for _, confidence in junk) < 0.5 < 0.85 < dark[1]


@pytest.mark.parametrize(
    ("text", "blank", "gap", "expected"),
    [
        ("abcd", 0.6, 24, "ab cd"),
        ("abcd", 0.99, 24, "abcd"),
        ("abcd", 0.6, 6, "abcd"),
        ("1234", 0.6, 24, "1234"),
    ],
)
def test_a_lost_space_needs_an_unsure_blank_and_bare_paper(text, blank, gap, expected):
    alphabet, crop = ["", *text, " "], np.full((48, 96, 3), 255, np.uint8)
    for left in (4, 22, 36 + gap, 54 + gap):
        crop[10:38, left : left + 14] = 0
    classes = np.array([0, 1, 0, 2, 0, 0, 0, 3, 0, 0, 4, 0])
    steps = with_lost_spaces(classes, np.where(np.arange(12) == 5, blank, 1), crop, alphabet)
    assert decode(*steps, alphabet)[0] == expected
