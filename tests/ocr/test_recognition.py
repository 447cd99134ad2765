"""The real weights on OpenVINO, with no server."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnxruntime
import pytest
from hypothesis import given
from hypothesis import strategies as st

from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.ocr.engines.choose import compile_graph
from router_bls.ocr.engines.graph import Graph
from router_bls.ocr.engines.network import Recipe
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork
from router_bls.ocr.networks import alphabet, bidi, recipes, specimens
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.heads import Classifier, fold_gates, fold_upsampling
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.ocr.networks.widths import OVERLAP, WIDTHS, plan_windows
from router_bls.protocol.errors import SetupError
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest
from tests.support.pages import SAMPLE_LINES, encode, numbered, render
from tests.support.paths import SAMPLE, WEIGHTS

V6, V4 = "PP-OCRv6_small_rec_onnx", "PP-OCRv4_mobile_rec_onnx"
ENGINE = partial(OpenVinoNetwork, small_inputs=True)


def recogniser(name=V6, folder=WEIGHTS, **settings):
    return Recogniser(Weights(folder, name), Manifest(weights=name, **settings), ENGINE)


def crops_of(data, **settings):
    page, name = decode(data), "PP-OCRv6_small_det_onnx"
    detector = Detector(Weights(WEIGHTS, name), Manifest(weights=name, **settings), ENGINE)
    return crop_lines(page, detector.find(page))


@pytest.mark.parametrize("precision", ["full", "low"])
def test_a_line_reads_rightly_and_the_same_alone_as_in_any_batch(precision):
    crops = crops_of(SAMPLE.read_bytes(), precision=precision)
    reader = recogniser(precision=precision)
    together = reader.read(crops + crops[::-1])
    alone = [reader.read([crop])[0] for crop in crops]
    assert sorted(text for text, _ in alone) == sorted(SAMPLE_LINES)
    for batched, single in zip(together, alone + alone[::-1], strict=True):
        assert batched == (single[0], pytest.approx(single[1], abs=1e-3))


def test_threads_that_share_a_network_each_get_their_own_answer():
    name = "PP-OCRv6_small_det_onnx"
    recipe = recipes.detector(Weights(WEIGHTS, name), Manifest(weights=name, precision="low"))
    network = OpenVinoNetwork(recipe, small_inputs=False)
    pieces = [[specimens.pages()[0][:, top : top + 128, :192]] for top in (0, 64, 128)]
    expected = list(map(network.run, pieces))
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(network.run, pieces * 4)), expected * 4)


def in_floats(graph, pixels):
    """OpenVINO may use bf16, which would hide a small error."""
    return onnxruntime.InferenceSession(graph.serialised()).run(None, {"pixels": pixels})


def plain_and_rewritten(name, rewrite, pixels):
    graph = Graph.read(Weights(WEIGHTS, name).graph)
    graph.take_pixels([0.5] * 3, [0.5] * 3)
    [plain] = in_floats(graph, pixels)
    rewrite(graph)
    return plain, in_floats(graph, pixels)


def test_the_detectors_folded_head_gives_the_same_map():
    page = specimens.pages()[0][:, :128, :192]
    plain, [folded] = plain_and_rewritten("PP-OCRv6_small_det_onnx", fold_upsampling, page)
    assert plain.min() < 0.1 < 0.8 < plain.max()
    np.testing.assert_allclose(folded, plain, atol=1e-4)


def test_the_detectors_gates_are_folded_and_give_the_same_map():
    def fold(graph):
        before = graph.serialised()
        fold_gates(graph)
        assert graph.serialised() != before

    page = specimens.pages()[0][:, :128, :192]
    plain, [folded] = plain_and_rewritten("PP-OCRv6_small_det_onnx", fold, page)
    np.testing.assert_allclose(folded, plain, atol=1e-4)


@pytest.mark.parametrize("name", [V6, V4])
def test_the_best_class_by_blocks_is_the_best_class(name):
    lines = np.concatenate(specimens.lines(48)[:3])
    plain, (top, best) = plain_and_rewritten(name, lambda g: Classifier.of(g).give_best(g), lines)
    assert best.max() > 128
    np.testing.assert_array_equal(best[..., 0], plain.argmax(axis=2))
    np.testing.assert_allclose(top[..., 0], plain.max(axis=2), atol=1e-4)


@pytest.mark.parametrize("name", [V6, V4])
def test_a_latin_model_reads_english_and_no_chinese(name):
    reader = recogniser(name, classes="latin", precision="low")
    texts = [text for text, _ in reader.read(crops_of(SAMPLE.read_bytes()))]
    assert "A pot for two costs 48 yuan." in texts
    assert max("".join(text.removesuffix(alphabet.LEFT_OUT) for text in texts)) < "\u3000"
    is_cut = [text.endswith(alphabet.LEFT_OUT) for text in texts]
    assert sum(is_cut) == sum(not text.isascii() for text in SAMPLE_LINES)


def test_long_lines_lose_nothing_where_their_windows_join():
    lines = [" ".join(numbered(9)[:count]) for count in range(3, 10)]
    crops = crops_of(encode(render(lines, size=20, column_width=2700)))
    assert max(crop.shape[1] for crop in crops) > 3 * WIDTHS[-1]
    assert sorted(text for text, _ in recogniser().read(crops)) == lines


@given(st.floats(WIDTHS[0], 30_000))
def test_windows_change_a_lines_width_only_a_little(width):
    count, each = plan_windows(width)
    assert each in WIDTHS
    assert 0.85 < (count * each - (count - 1) * OVERLAP) / width < 1.15


def test_ctc_merges_repeats_but_not_across_a_blank():
    classes, probabilities = np.array([1, 1, 0, 1, 2]), np.array([1, 0, 0, 0.5, 0.75])
    assert alphabet.decode(classes, probabilities, ["", "l", "o"]) == ("llo", 0.75)


def test_arabic_is_put_in_logical_order_and_its_numbers_are_not():
    assert bidi.logical_order("12.50 " + "السعر"[::-1]) == "السعر 12.50"
    assert bidi.logical_order("(12) " + "السعر"[::-1]) == "السعر (12)"
    assert (
        bidi.logical_order(f"The word {'مرحبا بكم'[::-1]} is 2 words.")
        == "The word مرحبا بكم is 2 words."
    )
    assert bidi.logical_order("price 12.50") == "price 12.50"


@pytest.mark.parametrize(
    ("file", "source", "cause"),
    [
        ("inference.yml", f"{V4}/inference.yml", "lists 6623 characters.*needs 18708"),
        ("inference.yml", "PP-OCRv6_small_det_onnx/inference.yml", "with character_dict"),
        ("inference.onnx", "PP-OCRv6_small_det_onnx/inference.onnx", "not a recogniser"),
        ("inference.onnx", f"{V4}/inference.yml", "corrupt"),
    ],
)
def test_weights_that_do_not_fit_are_refused(tmp_path, file, source, cause):
    shutil.copytree(WEIGHTS / V6, tmp_path / V6)
    shutil.copy(WEIGHTS / source, tmp_path / V6 / file)
    with pytest.raises(SetupError, match=cause):
        recogniser(folder=tmp_path)


def test_weights_that_are_cut_short_are_refused(tmp_path):
    graph = shutil.copytree(WEIGHTS / V6, tmp_path / V6) / "inference.onnx"
    graph.write_bytes(graph.read_bytes()[:5_000_000])
    with pytest.raises(SetupError, match=r"inference\.onnx is corrupt"):
        recogniser(folder=tmp_path)


def test_a_gpu_instance_without_torch_warns_and_uses_the_cpu(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    warnings = []
    graph = Weights(WEIGHTS, V4).graph.read_bytes()
    network = compile_graph(
        Recipe.of(graph),
        gpu=0,
        small_inputs=True,
        warn=pytest.fail,
        warn_of_fallback=warnings.append,
    )
    assert isinstance(network, OpenVinoNetwork)
    assert "torch is not installed; see the `gpu` extra" in warnings[0]


def test_openvino_loads_without_its_telemetry():
    code = "import sys, router_bls.ocr.engines.openvino_cpu; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "openvino" in modules
    assert not [name for name in modules if "telemetry" in name]
