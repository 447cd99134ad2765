"""What cannot be read is listed in `unread`, and is never given as text."""

import json
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont, ImageOps

from scripts.make_scripts_sample import LINES
from tests.support.pages import SAMPLE_LINES, encode, numbered
from tests.support.paths import ROOT, SAMPLE, SCRIPTS, tessdata
from tests.support.servers import run

PAGES = ROOT / "tests" / "pages"
FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
VIETNAMESE = [
    "Vui lòng giữ lại hóa đơn",
    "Cảm ơn quý khách",
    "Số tiền phải trả",
    "Hà Nội, Việt Nam",
]
IN_NAMED_SCRIPTS = {
    "hebrew": [
        "ההזמנה נשלחה הבוקר",
        "תודה רבה על הקנייה",
        "החנות פתוחה כל יום",
        "נא לשמור את הקבלה",
    ],
    "armenian": [
        "Պատվերը ուղարկվել է",
        "Շնորհակալություն գնումի համար",
        "Խանութը բաց է ամեն օր",
        "Պահպանեք կտրոնը",
    ],
    "georgian": [
        "შეკვეთა გაიგზავნა",
        "მადლობა შეძენისთვის",
        "მაღაზია ღიაა ყოველდღე",
        "შეინახეთ ქვითარი",
    ],
}


def written(*lines, font="DejaVuSans.ttf"):
    image = Image.new("L", (640, 40 + 50 * len(lines)), 255)
    face = ImageFont.truetype(FONTS / font, 28)
    for row, text in enumerate(lines):
        ImageDraw.Draw(image).text((30, 25 + 50 * row), text, 0, face)
    return image


def read(server, image, **parameters):
    """The page's texts, and the scripts of its unread lines."""
    data = image.read_bytes() if isinstance(image, Path) else encode(image)
    [page] = server.ocr(data, **parameters)["pages"]
    return [line["text"] for line in page["lines"]], [line["script"] for line in page["unread"]]


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
@pytest.mark.parametrize("name", ["ethiopic", "myanmar"])
def test_a_script_that_the_classifier_was_never_taught(ocr_server, name, models):
    result = ocr_server.ocr((PAGES / f"{name}.png").read_bytes(), models=models)
    unread = result["pages"][0]["unread"]
    rows = {(np.mean(line["box"], axis=0)[1] // 60, line["script"]) for line in unread}
    assert (result["text"], rows) == ("Invoice 2291", {(row, "unknown") for row in (1, 2, 3, 4)})


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
def test_one_foreign_word_in_an_english_line_on_a_foreign_page(ocr_server, models):
    lao = ["ສະບາຍດີ ທຸກໆຄົນ", "ມື້ນີ້ ອາກາດ ດີຫຼາຍ", "ຂອບໃຈ ສໍາລັບ ການສັ່ງຊື້", "Our office in ລາວ opens"]
    english = ["Payment is due within thirty days", "Tel: 021 555 0142"]
    image = written(*lao, "Please sign ຕວ before you leave", *english)
    assert read(ocr_server, image, models=models) == (english, ["unknown"] * 5)


def test_the_command_says_why_lines_were_not_read(ocr_server):
    done = run("ocr", PAGES / "ethiopic.png", "--url", ocr_server.url)
    assert (done.returncode, done.stdout) == (0, "Invoice 2291\n")
    assert "4 lines were not read: in a script that the server does not know" in done.stderr


def test_a_named_recogniser_leaves_out_chinese_that_it_lacks(ocr_server):
    done = run("ocr", SAMPLE, "--url", ocr_server.url, "--models", "ocr_en", "--json")
    [page] = json.loads(done.stdout)["pages"]
    english = [text for text in SAMPLE_LINES if text.isascii()]
    assert [line["text"] for line in page["lines"]] == english
    assert [line["script"] for line in page["unread"]] == ["chinese"] * len(
        SAMPLE_LINES[len(english) :]
    )
    assert "has no Chinese" in done.stderr


@pytest.mark.parametrize("model", ["ocr", "ocr_page"])
def test_a_latin_recogniser_lists_a_line_with_one_chinese_character(ocr_server, model):
    texts, unread = read(ocr_server, PAGES / "chinese_among_digits.png", models="ocr_zh")
    expected = list(filter(str.isascii, texts))
    found = read(ocr_server, PAGES / "chinese_among_digits.png", models="ocr_en", model=model)
    assert len(texts) >= len(expected) + 4
    assert found == (expected, unread + ["chinese"] * (len(texts) - len(expected)))


def test_beside_the_default_route_a_latin_recogniser_offers_no_line_that_it_has_cut(ocr_server):
    image = (PAGES / "chinese_among_digits.png").read_bytes()
    [page] = ocr_server.ocr(image, models="ocr_en,auto", candidates=True)["pages"]
    offered = [
        (line["text"], each["text"])
        for line in page["lines"]
        for each in line["candidates"]
        if each["model"] == "ocr_en" and not line["text"].isascii()
    ]
    assert {("8点05", ""), ("Room 1208号", "")} <= set(offered)


@pytest.mark.parametrize(
    ("models", "known"), [("ocr_zh", ("latin", "chinese")), ("ocr_en,ocr_ko", ("latin", "korean"))]
)
def test_named_recognisers_read_only_the_scripts_that_they_have(ocr_server, models, known):
    tessdata("kor+eng")
    texts, unread = read(ocr_server, SCRIPTS, models=models)
    assert texts == [line.text for line in LINES if line.script in known]
    assert unread == [line.script for line in LINES if line.script not in known]


def test_chinese_inside_a_korean_line(ocr_server):
    tessdata("kor+eng")
    assert read(ocr_server, PAGES / "korean_with_hanja.png") == (["감사합니다"], ["mixed"] * 2)
    korean = ["주문하신 상품이 오늘 발송되었습니다", "감사합니다"]
    assert read(ocr_server, PAGES / "korean_with_lone_hanja.png") == (korean, ["mixed"] * 5)


@pytest.mark.parametrize("turns", [0, 2])
@pytest.mark.parametrize("text", VIETNAMESE)
def test_a_lone_line_of_vietnamese_either_way_up(ocr_server, text, turns):
    tessdata("vie")
    assert read(ocr_server, written(text).rotate(90 * turns)) == ([text], [])


@pytest.mark.parametrize("turns", [0, 2])
@pytest.mark.parametrize("script", IN_NAMED_SCRIPTS)
def test_which_way_up_a_page_in_a_named_script_is(ocr_server, script, turns):
    image = written(*IN_NAMED_SCRIPTS[script] * 3).rotate(90 * turns)
    [page] = ocr_server.ocr(encode(image), models="ocr_fast")["pages"]  # which reads none of it
    assert (page["turned"], page["lines"]) == (90 * turns, [])
    assert [line["script"] for line in page["unread"]] == [script] * 12


def test_a_line_that_is_cropped_both_ways_up_is_tried_again_only_once(ocr_server):
    """Or one of the two would always be upside down, and hide that the page is."""
    sideways = np.array([encode(written("Paid").rotate(90, expand=True))], object)
    reply = ocr_server.infer("ocr_detect", {"IMAGE": sideways, "STAMP": np.array([b""], object)})
    assert [len(reply.as_numpy(name)) for name in ("CROP", "SAMPLE")] == [2, 1]


def test_a_line_that_its_recogniser_cannot_read_is_not_turned_over_into_latin(ocr_server):
    found = read(ocr_server, PAGES / "vietnamese_in_a_typewriter_font.jpg")
    assert found in ((["GIỚI HỘI"], []), ([], ["vietnamese"]))


def test_one_line_of_vietnamese_among_english(ocr_server):
    tessdata("vie")
    lines = [*numbered(5), VIETNAMESE[0], *numbered(3)]
    assert read(ocr_server, written(*lines)) == (lines, [])


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
@pytest.mark.parametrize(
    "text",
    ["Cà phê sữa", "Trần Minh Anh", "Phạm Thanh Long", "Bánh mì thịt", "Hóa đơn bán hàng"],
)
def test_vietnamese_with_few_marks_is_read_rightly_or_listed(ocr_server, text, models):
    image = written(*numbered(2), text, font="DejaVuSerif.ttf")
    either = ([*numbered(2), text], []), (numbered(2), ["vietnamese"])
    assert read(ocr_server, image, models=models) in either


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
@pytest.mark.parametrize("text", ["Não há pão na mão", "È là da tre ore", "Lá em São João"])
def test_short_european_words_are_not_taken_for_vietnamese(ocr_server, text, models):
    assert read(ocr_server, written(text), models=models) == ([text], [])


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
@pytest.mark.parametrize("through", [ImageOps.mirror, ImageOps.flip])
def test_show_through_is_no_text_and_print_as_faint_is(ocr_server, through, models):
    faint = written(*numbered(4), font="DejaVuSerif.ttf").point(lambda grey: 200 + grey // 6)
    both = Image.fromarray(np.vstack([faint, through(faint)]))
    assert read(ocr_server, both, models=models) == (numbered(4), ["mirrored"] * 4)


@pytest.mark.parametrize("models", ["auto", "ocr_zh"])
def test_mirrored_capitals_and_amounts_go_with_the_other_ghosts(ocr_server, models):
    back = written(*numbered(4), "VAT 18.00", "1,008.00", "AUTO MOTIVE")
    ghost = ImageOps.mirror(back).point(lambda grey: 213 + grey // 6)
    both = Image.fromarray(np.vstack([written(*numbered(2)), ghost]))
    assert read(ocr_server, both, models=models) == (numbered(2), ["mirrored"] * 7)


def speckled():
    specks = np.random.default_rng(0).random((700, 500)) < 0.004
    paper = np.kron(np.where(specks, 60, 240), np.ones((2, 2)))
    return Image.fromarray(paper.astype(np.uint8))


@pytest.mark.parametrize("number", ["1", "7", "208", "xii"])
def test_a_lone_page_number_on_a_speckled_scan(ocr_server, number):
    image = speckled()
    ImageDraw.Draw(image).text(
        (880, 1300), number, 30, ImageFont.truetype(FONTS / "DejaVuSerif.ttf", 22)
    )
    assert read(ocr_server, image)[0] == [number]


def test_specks_and_punched_holes_are_no_text(ocr_server):
    image = speckled()
    for y in (500, 900):
        ImageDraw.Draw(image).ellipse((40, y, 70, y + 30), fill=20)
    assert read(ocr_server, image)[0] == []
