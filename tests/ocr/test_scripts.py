"""Each line is routed by its script, under plain `tritonserver`, with Tesseract and without it."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image
from tritonclient.utils import InferenceServerException

from scripts.make_scripts_sample import LINES, PITCH
from tests.support import servers
from tests.support.docs import block
from tests.support.pages import OTHER_RECOGNISERS, encode, page
from tests.support.paths import REPOSITORY, ROOT, SAMPLE, SCRIPTS, WEIGHTS, tessdata
from tests.support.servers import run

PAGES = ROOT / "tests" / "pages"
CASES = {
    "cyrillic": "Invoice 2291\nТовар доставлен на склад в среду\nСумма к оплате 4500 рублей\n"
    "Срок оплаты тридцать дней\nThank you",
    "korean": "Order 5512\n주문하신 상품이 오늘 발송되었습니다\n"
    "결제 금액은 32000원입니다\n감사합니다",
    "vietnamese": "Cửa hàng mở cửa từ bảy giờ sáng\nVui lòng giữ lại hóa đơn để đổi hàng\n"
    "Tổng số tiền phải trả là một triệu đồng",
}


@pytest.fixture
def _languages():
    tessdata("ara+ell+eng+kor+tha+vie+Cyrillic+Devanagari")


with_tesseract = pytest.mark.usefixtures("_languages")


def strip(*scripts):
    """The sample's lines in these scripts."""
    rows = np.split(np.asarray(Image.open(SCRIPTS)), len(LINES))
    chosen = [row for row, line in zip(rows, LINES, strict=True) if line.script in scripts]
    return np.vstack(chosen)


def png(pixels):
    return encode(Image.fromarray(pixels))


def texts(*scripts):
    return [line.text for line in LINES if line.script in scripts]


@with_tesseract
def test_nine_scripts_on_one_page_with_no_language_given(ocr_server):
    result = ocr_server.ocr(SCRIPTS.read_bytes())
    [seen] = result["pages"]
    winners = {"ocr_fast": "base", "ocr_zh": "base"}
    read = [(e["script"], winners.get(e["model"], e["model"]), e["text"]) for e in seen["lines"]]
    assert read == [(line.script, line.recogniser, line.text) for line in LINES]
    assert seen["unread"] == []
    [asked] = result["routing"]["pickers"]
    assert (asked["model"], asked["rows"], asked["page"]) == ("ocr_script", len(LINES), 1)


@with_tesseract
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("turns", [0, 2])
def test_pages_that_the_base_recognisers_misread(ocr_server, name, turns):
    pixels = np.rot90(Image.open(PAGES / f"{name}.png"), turns)
    assert ocr_server.ocr(png(pixels))["text"] == CASES[name]


@with_tesseract
@pytest.mark.parametrize(
    ("script", "turns"), [("arabic", 2), ("cyrillic", 2), ("greek", 2), ("devanagari", 1)]
)
def test_a_turned_page_in_another_script(ocr_server, script, turns):
    result = ocr_server.ocr(png(np.rot90(np.vstack([strip(script)] * 2), turns)))
    assert result["text"].splitlines() == texts(script) * 2
    assert result["pages"][0]["turned"] == 360 - 90 * turns


@with_tesseract
def test_a_recogniser_that_is_named_reads_without_a_call_to_the_classifier(ocr_server):
    before = ocr_server.statistics("ocr_script")
    assert [ocr_server.ocr(png(strip("korean")), models="ocr_ko")["text"]] == texts("korean")
    assert (ocr_server.statistics("ocr_script") == before).all()


def test_a_lone_chinese_character_among_digits_is_kept(ocr_server):
    """A first pass with Latin classes alone is sure that `8点05` is `8505`."""
    text = ocr_server.ocr((PAGES / "chinese_among_digits.png").read_bytes())["text"]
    assert {"2024点05", "8点05", "Room 1208号", "Weight 25斤"} < set(text.splitlines())


def test_english_and_chinese_call_no_other_recogniser(ocr_server):
    def counts():
        return [ocr_server.statistics(model)[0] for model in (*OTHER_RECOGNISERS, "ocr_other")]

    before = counts()
    for turns in (0, 2):
        ocr_server.ocr(png(np.rot90(Image.open(SAMPLE), turns)))
    assert counts() == before


def test_a_line_under_the_least_confidence_is_listed_where_it_stands(ocr_server):
    [line] = ocr_server.ocr(page("One line"))["pages"][0]["lines"]
    [strict] = ocr_server.ocr(page("One line"), min_confidence=1)["pages"][0]["unread"]
    assert strict == {"box": line["box"], "script": "latin"}


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """With no language data, a weights folder of release 0.1, and the manual's Hebrew added."""
    scratch = tmp_path_factory.mktemp("bare")
    unused = shutil.ignore_patterns("ocr_en", "ocr_zh", "ocr_el", "ocr_hi", "ocr_th", "ocr_vi")
    shutil.copytree(REPOSITORY, scratch / "model_repository", ignore=unused)
    *steps, _ = block("sh", "ocr_he").splitlines()[1:]
    subprocess.run(["bash", "-ec", "\n".join(steps)], cwd=scratch, check=True)
    routes = scratch / "my_models" / "ocr_router.routes.yaml"
    routes.write_text(routes.read_text().replace("[ocr_fast, ocr_zh]", "[ocr_fast]"))
    weights = scratch / "weights"
    weights.mkdir()
    for name in ("PP-OCRv6_small_det_onnx", "PP-OCRv6_small_rec_onnx"):
        (weights / name).symlink_to(WEIGHTS / name)
    folders = {"ROUTER_BLS_WEIGHTS": str(weights), "TESSDATA_PREFIX": str(scratch)}
    flags = [servers.QUICK_START]
    with servers.plain(routes.parent, scratch, "ocr_router", flags=flags, **folders) as server:
        server.weights = weights
        yield server


def install(server, languages):
    data = tessdata(languages)
    (server.weights / "tessdata").mkdir(exist_ok=True)
    for name in data.languages:
        shutil.copy(data.folder / f"{name}.traineddata", server.weights / "tessdata")


def test_a_script_with_no_recogniser_is_listed_and_is_read_once_one_is_installed(bare, tmp_path):
    (file := tmp_path / "order.png").write_bytes(png(strip("latin", "korean")))
    done = run("ocr", file, "--url", bare.url, "--json")
    result = json.loads(done.stdout)
    [unread] = result["pages"][0]["unread"]
    assert (done.returncode, [result["text"]], unread["script"]) == (0, texts("latin"), "korean")
    assert PITCH < np.mean(unread["box"], axis=0)[1] < 2 * PITCH
    [said] = done.stderr.splitlines()
    for words in ("1 line was not read", "Korean", "apt install tesseract-ocr-kor", "weights pull"):
        assert words in said
    install(bare, "kor")
    done = run("ocr", file, "--url", bare.url)
    assert (done.stdout.splitlines(), done.stderr) == (texts("latin", "korean"), "")


def test_a_page_that_nothing_can_read_is_not_turned_into_nonsense(bare):
    [seen] = bare.ocr(png(strip("arabic")))["pages"]
    assert (seen["lines"], seen["turned"]) == ([], 0)
    assert [line["script"] for line in seen["unread"]] == ["arabic"] * 2


@pytest.mark.parametrize("models", ["ocr_ar", "ocr_ar,ocr_fast"])
def test_naming_a_recogniser_that_is_not_installed_fails(bare, models):
    with pytest.raises(InferenceServerException, match=r"'ocr_ar'.*tesseract-ocr-ara") as caught:
        bare.ocr(png(strip("arabic")), models=models)
    assert caught.value.status() == "StatusCode.UNAVAILABLE"
    assert str(bare.weights) not in caught.value.message()


def test_the_hubs_weights_come_before_tesseract(bare):
    """PP-OCRv4 stands in for the Cyrillic weights, and unlike Tesseract's Russian reads Chinese."""
    install(bare, "Cyrillic")
    weights = bare.weights / "cyrillic_PP-OCRv5_mobile_rec_onnx"
    weights.symlink_to(WEIGHTS / "PP-OCRv4_mobile_rec_onnx")
    assert [bare.ocr(png(strip("chinese")), models="ocr_ru")["text"]] == texts("chinese")


@pytest.mark.parametrize(
    ("script", "package"), [("hebrew", "heb"), ("tamil", "tam"), ("armenian", "hye")]
)
def test_a_common_script_is_named_with_what_to_install(bare, script, package):
    result = bare.ocr((ROOT / "tests" / "cases" / f"{script}.png").read_bytes())
    needs = f"run `apt install tesseract-ocr-{package} tesseract-ocr-eng`"
    unread = [(line["script"], line["needs"]) for line in result["pages"][0]["unread"]]
    assert (result["text"], unread) == ("Invoice 2291", [(script, needs)] * 6)


def test_the_default_route_reads_a_common_script_once_its_data_is_installed(bare):
    install(bare, "heb")
    [line] = bare.ocr((PAGES / "hebrew.png").read_bytes(), words=True)["pages"][0]["lines"]
    assert (line["text"], line["model"]) == ("ההזמנה 4721 נשלחה הבוקר", "ocr_other")
    assert len(line["words"]) == 4


def test_any_other_language_of_tesseracts_can_be_added(bare):
    install(bare, "heb")
    [line] = bare.ocr((PAGES / "hebrew.png").read_bytes(), models="ocr_he")["pages"][0]["lines"]
    assert (line["text"], line["script"]) == ("ההזמנה 4721 נשלחה הבוקר", "hebrew")
