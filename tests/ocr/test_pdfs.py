"""Ranges of pages, a PDF's own text, and pages that fail."""

import io
import re
import string
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from pypdf import PdfReader
from pypdf.generic import NameObject, NumberObject
from tritonclient.utils import InferenceServerException

from router_bls.triton.workers import Workers
from tests.support.files import ENDLESS, document, edited_pdf, shown, typeset
from tests.support.pages import encode, numbered, render
from tests.support.paths import ROOT
from tests.support.servers import wait_for

LINE = "Twelve crates of green apples"
FOUR = typeset(*(shown(f"This is page {number}") for number in range(1, 5)))


def lines_of(result):
    return [(line["text"], line["source"]) for page in result["pages"] for line in page["lines"]]


def drawing(server):
    """The children of `ocr` that are at work."""
    [front] = [worker for worker in Workers(server.process.pid).alive() if worker.model == "ocr"]
    children = psutil.Process(front.pid).children()
    before = [sum(child.cpu_times()[:2]) for child in children]
    time.sleep(0.3)
    return [c for c, was in zip(children, before, strict=True) if sum(c.cpu_times()[:2]) > was]


def test_a_range_reads_only_its_pages(ocr_server):
    before = ocr_server.statistics("ocr_detect")[0]
    result = ocr_server.ocr(FOUR, pages="4-9, 2")
    assert [page["number"] for page in result["pages"]] == [2, 4]
    assert result["text"] == "This is page 2\n\nThis is page 4"
    assert {call["page"] for call in result["routing"]["calls"]} == {2, 4}
    assert ocr_server.statistics("ocr_detect")[0] == before + 2
    with pytest.raises(InferenceServerException, match="no page 5, since the file has 4"):
        ocr_server.ocr(FOUR, pages=5)


def test_a_password_opens_a_locked_pdf_and_does_no_harm_to_another(ocr_server):
    locked = edited_pdf(FOUR, lambda pdf: pdf.encrypt("sésame"))
    for data in (locked, FOUR):
        assert ocr_server.ocr(data, pages=1, password="sésame")["text"] == "This is page 1"
    with pytest.raises(InferenceServerException, match="locked with another password"):
        ocr_server.ocr(locked, password="barley")


def test_the_text_layer_is_taken_and_the_rest_is_read(ocr_server):
    [text] = PdfReader(io.BytesIO(typeset(shown(LINE, y=8) + shown("I1l|O0", x=300, y=8)))).pages
    scan = document("PDF", "Only in the picture")
    mixed = edited_pdf(scan, lambda pdf: pdf.pages[0].merge_page(text))
    assert lines_of(ocr_server.ocr(mixed, text_layer=True)) == [
        ("Only in the picture", "ocr"),
        (LINE, "text_layer"),
        ("I1l|O0", "text_layer"),
    ]


def test_text_that_cannot_be_seen_is_not_taken(ocr_server):
    hidden = (
        shown("White on white", y=120, before="1 g")
        + shown("An earlier reading", y=90, before="3 Tr")
        + shown("Off the page", y=900)
        + shown("Struck out", y=60)
        + "20 50 200 30 re f"
    )
    result = ocr_server.ocr(typeset(shown(LINE) + hidden), text_layer=True)
    assert lines_of(result) == [(LINE, "text_layer")]


@pytest.mark.parametrize("offset", [1, 0xE000])
def test_a_font_with_wrong_codes_is_read_instead(ocr_server, offset):
    wrong = {letter: chr(ord(letter) + offset) for letter in string.ascii_letters}
    result = ocr_server.ocr(typeset(shown(LINE), to_unicode=wrong), text_layer=True)
    assert lines_of(result) == [(LINE, "ocr")]


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_own_text_stands_where_it_would_be_read(ocr_server, rotate):
    data = typeset(shown("Second line", y=120) + shown(LINE), rotate=rotate)
    [own], [read] = (ocr_server.ocr(data, words=True, text_layer=on)["pages"] for on in (1, 0))
    assert own["turned"] == read["turned"] == rotate
    ours, theirs = ([word for line in p["lines"] for word in line["words"]] for p in (own, read))
    assert [word["text"] for word in ours] == [*LINE.split(), "Second", "line"]
    for word, seen in zip(ours, theirs, strict=True):
        assert word["box"][0] + word["box"][2] == pytest.approx(
            seen["box"][0] + seen["box"][2], abs=4
        )


def test_text_in_a_missing_font_is_read_or_else_reported(ocr_server):
    data = (ROOT / "tests" / "cases" / "pdf_cjk_not_embedded.pdf").read_bytes()
    [page] = (result := ocr_server.ocr(data))["pages"]
    reported = [(line["script"], line["font"]) for line in page["unread"] if "font" in line]
    lines = {"送货单4821", "十二箱苹果已经送到北门仓库", "合计金额960元"}
    text = re.sub(r" (?=\d)|(?<=\d) ", "", result["text"])  # a gap there may be a space or not
    lost = lines - set(text.splitlines())  # by this machine's fonts
    assert reported == [("chinese", "STSong-Light")] * len(lost)
    if lost:
        with pytest.raises(InferenceServerException, match="has the font 'STSong-Light'"):
            ocr_server.ocr(data, model="ocr_page")


def test_a_caller_can_have_the_good_pages(ocr_server):
    def spoil(pdf):
        [picture] = pdf.pages[1]["/Resources"]["/XObject"].values()
        picture.get_object()[NameObject("/Width")] = NumberObject(90_000)
        picture.get_object()[NameObject("/Height")] = NumberObject(90_000)

    data = edited_pdf(document("PDF", "One", "Two", "Three"), spoil)
    with pytest.raises(InferenceServerException, match=r"page 2: .* more than the limit"):
        ocr_server.ocr(data)
    result = ocr_server.ocr(data, skip_failed_pages=True)
    assert (result["text"], result["routing"]["partial"]) == ("One\n\nThree", True)
    assert [(page["number"], page["status"]) for page in result["failed_pages"]] == [
        (2, "bad_input")
    ]
    with pytest.raises(InferenceServerException, match="page 2: "):
        ocr_server.ocr(data, skip_failed_pages=True, pages=2)


def test_a_pdf_that_never_ends_or_crashes_holds_up_no_other(ocr_server):
    assert ocr_server.ocr(FOUR, pages=1)["text"] == "This is page 1"  # whose child is then idle
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(ocr_server.ocr, typeset(ENDLESS))
        wait_for(lambda: drawing(ocr_server) and drawing(ocr_server))
        assert ocr_server.ocr(FOUR, pages=3)["text"] == "This is page 3"
        [child] = drawing(ocr_server)
        child.kill()
        with pytest.raises(InferenceServerException, match="the page is damaged"):
            slow.result()
    with pytest.raises(InferenceServerException, match="deadline passed before the page was drawn"):
        ocr_server.ocr(typeset(ENDLESS), deadline_ms=500)
    assert drawing(ocr_server) == []


def test_a_watermark_takes_nothing_from_the_lines_under_it(ocr_server):
    mark = "q BT 0.8 g /F 40 Tf 0.8 0.6 -0.6 0.8 60 10 Tm (CONFIDENTIAL) Tj ET Q"
    [stamp] = PdfReader(io.BytesIO(typeset(mark))).pages
    scan = encode(render(numbered(5)), "PDF", resolution=100)
    data = edited_pdf(scan, lambda pdf: pdf.pages[0].merge_page(stamp))
    result = ocr_server.ocr(data, text_layer=True)
    assert [text for text, source in lines_of(result) if source == "ocr"] == numbered(5)
    assert result["pages"][0]["turned"] == 0


def test_text_that_is_drawn_twice_comes_once(ocr_server):
    result = ocr_server.ocr(typeset(shown(LINE) + shown(LINE, x=30.4)), text_layer=True)
    assert lines_of(result) == [(LINE, "text_layer")]


def test_an_amount_that_was_painted_out_does_not_come_back(ocr_server):
    retyped = shown("1,250.00") + "q 1 g 25 140 90 30 re f Q " + shown("9,999.00")
    assert ocr_server.ocr(typeset(retyped), text_layer=True)["text"] == "9,999.00"


def test_accents_spaced_letters_and_columns_as_typesetters_draw_them(ocr_server):
    accented = r"q BT /F 14 Tf 30 120 Td [(Sch) -111 (\310) 444 (on)] TJ ET Q "
    cells = shown("Left", y=90) + shown("Right", x=72, y=90)
    data = typeset(shown("ANNUAL REPORT", before="5 Tc") + accented + cells)
    text = ocr_server.ocr(data, text_layer=True)["text"]
    assert text.splitlines() == ["ANNUAL REPORT", "Schön", "Left", "Right"]
