"""The shipped script classifier, and the choice that is made from its scores."""

from functools import partial
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
import yaml
from PIL import Image, ImageDraw, ImageFont, ImageOps

from postprocess_ensemble.script import NAMED_SCRIPTS, ROUTED_SCRIPTS
from preprocess_ensemble.crop import LINE_HEIGHT, MAX_LINE_WIDTH
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork
from router_bls.ocr.networks.scripts import (
    BASE_SCRIPTS,
    GRAPH,
    LETTERS_GRAPH,
    SCRIPTS,
    ScriptClassifier,
    choose,
    likeliest,
)
from scripts.make_scripts_sample import LINES
from tests.support import paths

FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")
EUROPEAN = (
    "L'été dernier, il a déjà goûté à la crème brûlée",
    "Größere Änderungen müssen früh geprüft werden",
    "A informação não está disponível até amanhã",
    "El niño pidió más información el miércoles",
    "Příliš žluťoučký kůň úpěl ďábelské ódy",
    "Zażółć gęślą jaźń, proszę o szybką odpowiedź",
    "Öğrenciler bugün çalışmaya başladı",
    "Țara își păstrează învățământul în limba română",
    "Árvíztűrő tükörfúrógép és más szép dolgok",
    "Đurđa će doći u četvrtak poslije ručka",
    "Blåbærsyltetøy på skiva smaker også godt",
)


@pytest.fixture(scope="module")
def classifier():
    return ScriptClassifier(partial(OpenVinoNetwork, small_inputs=True))


def cropped(page):
    """About as the detector boxes a page's only line."""
    left, top, right, bottom = ImageOps.invert(page).point(lambda ink: ink > 64).getbbox()
    line = page.crop((left - 6, top - 5, right + 6, bottom + 5)).convert("RGB")
    return np.asarray(line.resize((line.width * LINE_HEIGHT // line.height, LINE_HEIGHT)))


def written(text, font="DejaVuSans.ttf"):
    page = Image.new("L", (1200, 80), "white")
    ImageDraw.Draw(page).text((20, 20), text, "black", ImageFont.truetype(FONTS / font, 28))
    return cropped(page)


@pytest.fixture(scope="module")
def sample():
    rows = np.split(np.asarray(Image.open(paths.SCRIPTS)), len(LINES))
    return [cropped(Image.fromarray(row)) for row in rows]


def scanned(crop):
    small = cv2.resize(crop, None, fx=0.55, fy=0.55, interpolation=cv2.INTER_AREA)
    grey = 70 + 0.55 * small + np.random.default_rng(0).normal(0, 5, (*small.shape[:2], 1))
    return cv2.resize(grey.astype(np.uint8), crop.shape[1::-1])


def choices(lines):
    return [line.choice for line in choose(lines)]


@pytest.mark.parametrize("graph", [GRAPH, LETTERS_GRAPH])
def test_it_is_under_a_megabyte(graph):
    assert graph.stat().st_size < 1_000_000


@pytest.mark.parametrize("change", [np.copy, np.invert, scanned])
def test_each_line_alone_goes_to_its_scripts_recogniser(classifier, sample, change):
    scores = classifier.score([change(crop) for crop in sample])
    assert [likeliest(line) for line in scores] == [line.script for line in LINES]
    wanted = ["base" if line.script in BASE_SCRIPTS else line.script for line in LINES]
    assert [choices([line])[0].removeprefix("maybe_") for line in scores] == wanted


@pytest.mark.parametrize("font", ["DejaVuSans.ttf", "DejaVuSerif.ttf", "DejaVuSansMono-Bold.ttf"])
def test_european_diacritics_stay_with_the_base_either_way_up(classifier, font):
    crops = [written(case(text), font) for text in EUROPEAN for case in (str, str.upper)]
    crops += [np.ascontiguousarray(crop[::-1, ::-1]) for crop in crops]
    assert set(choices(classifier.score_page(crops)[0])) == {"base"}


@pytest.mark.parametrize("font", ["DejaVuSans.ttf", "DejaVuSerif.ttf"])
def test_one_letter_tells_vietnamese_from_words_that_are_otherwise_the_same(classifier, font):
    def script(text):
        return choose(*classifier.score_page([written(text, font)]))[0].script

    pairs = {"Phạm Thanh Long": "Pham Thanh Long", "Cà phê sữa": "Cà phê sua", "Hà Nội": "Hà Nôi"}
    assert [*map(script, pairs), *map(script, pairs.values())] == ["vietnamese"] * 3 + ["latin"] * 3


def test_one_chinese_character_is_found_in_a_korean_line_alone(classifier):
    page = Image.open(paths.ROOT / "tests" / "pages" / "korean_lines_with_one_hanja.png")
    crops = [cropped(Image.fromarray(row)) for row in np.split(np.asarray(page.convert("L")), 8)]
    found = [choose(*classifier.score_page([crop]))[0].choice for crop in crops]
    assert found == ["mixed"] * 6 + ["korean"] * 2


def test_another_script_is_found_at_the_end_of_a_very_long_line(classifier):
    english, russian = written("Your order was sent today"), written("Ваш заказ уже отправлен")
    lines = [np.hstack([english] * 8), np.hstack([*[english] * 7, russian, russian])]
    assert [likeliest(line) for line in classifier.score(lines)] == ["latin", "cyrillic"]


def test_what_is_no_text_stays_with_the_base(classifier):
    noise = np.random.default_rng(0).integers(0, 256, (LINE_HEIGHT, MAX_LINE_WIDTH, 3), np.uint8)
    crops = [noise, noise[:, :200], noise[:, :1], np.zeros_like(noise[:, :90])]
    assert choices(classifier.score(crops)) == ["base"] * len(crops)


@pytest.mark.large
def test_the_gpus_engine_scores_a_batch_as_each_line_is_scored_alone(classifier, sample):
    from router_bls.ocr.engines.torch_gpu.network import TorchNetwork

    engine = partial(TorchNetwork, device="cpu", small_inputs=True, warn=pytest.fail, capture=False)
    crops = [*sample, *(crop[:, :200] for crop in sample)]
    batched = ScriptClassifier(engine).score(crops)
    alone = [classifier.score([crop])[0] for crop in crops]
    np.testing.assert_allclose(batched, alone, atol=0.5)  # the CPU's engine may use bf16


def logits(mixed=-9, **odds):
    """Those of a line with these log odds against Latin."""
    scripts = [{"latin": 0, **odds}.get(script, -30) for script in SCRIPTS]
    return np.array([*scripts, mixed], np.float32)


def test_a_doubtful_line_needs_less_evidence_for_a_script_that_its_page_surely_has():
    doubtful, english = logits(cyrillic=0.5, greek=1), logits(cyrillic=-9)
    assert choices([doubtful, english]) == ["base", "base"]
    page = [doubtful, english, logits(cyrillic=15)]
    assert choices(page) == ["maybe_cyrillic", "base", "cyrillic"]
    assert choices([doubtful, logits(korean=15)]) == ["base", "korean"]


def test_a_lone_doubtful_line_counts_for_less_among_many():
    doubtful, english = logits(greek=4.5), logits(greek=-9)
    assert choices([doubtful, english]) == ["maybe_greek", "base"]
    assert set(choices([doubtful, *[english] * 100])) == {"base"}
    assert choices([logits(greek=7), *[english] * 1000])[0] == "greek"


def test_many_fairly_sure_lines_show_a_script_that_none_shows_alone():
    faint, english = logits(greek=2.5), logits(greek=-9)
    assert choices([faint] * 4 + [english] * 4) == ["greek"] * 4 + ["base"] * 4
    assert set(choices([faint] * 4 + [english] * 40)) == {"base"}


def test_evidence_that_is_split_between_foreign_scripts_adds_up():
    assert choices([logits(**dict.fromkeys(NAMED_SCRIPTS, 6.5), unknown=7)]) == ["unknown"]
    assert choices([logits(unknown=7)]) == ["maybe_unknown"]


def test_a_page_in_an_unknown_script_keeps_its_lines_from_lookalikes():
    unknown, english = logits(unknown=12), logits(unknown=-9)
    like_thai, like_telugu = logits(thai=12, unknown=9), logits(telugu=12, unknown=9)
    assert (choices([like_thai]), choices([like_telugu])) == (["thai"], ["telugu"])
    page = [*[unknown] * 8, like_thai, like_telugu, english, logits(thai=20, unknown=2)]
    assert choices(page[:-1]) == ["unknown"] * 10 + ["base"]
    assert choices(page)[-1] == "thai"


def test_only_a_line_for_another_recogniser_can_be_mixed():
    assert choices([logits(korean=12, mixed=5), logits(chinese=9, mixed=5)]) == ["mixed", "base"]


def test_a_page_that_surely_mixes_scripts_needs_less_evidence_of_another_such_line():
    doubtful = logits(korean=12, mixed=-1)
    assert choices([doubtful, logits(korean=12)]) == ["korean"] * 2
    assert choices([doubtful, logits(korean=12, mixed=5)]) == ["mixed"] * 2


def test_a_page_with_much_in_doubt_and_no_sure_line_casts_doubt_on_its_lines():
    page = [*[logits(unknown=-1)] * 9, logits(unknown=-9)]
    assert {line.doubt for line in choose(page, foreign_share=0.1)} == {""}
    assert [line.doubt for line in choose(page, foreign_share=0.25)] == ["unknown"] * 9 + [""]


def test_a_script_that_barely_leads_the_foreign_ones_is_read_but_doubted():
    close, clear = logits(thai=12, unknown=9), logits(thai=12)
    assert set(choose([close] * 3)) == {("thai", "thai", "unknown")}
    assert set(choose([close, clear, clear])) == {("thai", "thai", "")}


@pytest.mark.parametrize(
    ("odds", "is_raised"), [([5, 5, 5, -3], True), ([2, 3], False), ([5, 5, 5, -9], False)]
)
def test_faint_lines_are_all_ghosts_if_several_surely_are_and_none_is_clearly_print(
    classifier, monkeypatch, odds, is_raised
):
    page = np.full((len(odds), len(SCRIPTS) + 1), -30, np.float32)
    mirrored = SCRIPTS.index("mirrored")
    page[:, 0], page[:, mirrored] = 0, odds
    monkeypatch.setattr(classifier, "score", lambda _: page.copy())
    scored, _ = classifier.score_page([np.full((48, 96, 3), 230, np.uint8)] * len(odds))
    assert (scored[:, mirrored] > odds).tolist() == [is_raised] * len(odds)


def test_an_ordinary_page_is_scored_only_line_by_line(classifier):
    crops = [written(f"Payment number {row} is due within thirty days") for row in range(20)]
    lines, foreign_share = classifier.score_page(crops)
    np.testing.assert_array_equal(lines, classifier.score(crops))
    assert foreign_share < 0.02


@pytest.mark.parametrize("folder", [paths.REPOSITORY, paths.ROOT / "deploy" / "base"])
def test_the_shipped_routes_have_a_case_for_every_choice(folder):
    routes = yaml.safe_load((folder / "ocr_router.routes.yaml").read_text())["routes"]
    cases, recognisers = routes["auto"]["cases"], {line.script: line.recogniser for line in LINES}
    for script in ROUTED_SCRIPTS:
        assert cases[script] == recognisers[script]
        assert cases[f"maybe_{script}"] == {"all": ["base", recognisers[script]]}
    for script in NAMED_SCRIPTS:
        assert routes[cases[script]]["model"] == "ocr_other"
