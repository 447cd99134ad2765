"""The GPU engine on torch's CPU device: the real weights against OpenVINO, and its own checks."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import onnx
import pytest

pytest.importorskip("torch")

import torch

from preprocess_ensemble.crop import crop_lines
from preprocess_ensemble.decode import decode
from router_bls.ocr.engines.choose import compile_graph
from router_bls.ocr.engines.network import Recipe
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork, openvino
from router_bls.ocr.engines.torch_gpu.fuse import fused
from router_bls.ocr.engines.torch_gpu.network import BATCH_SIZES, TorchNetwork
from router_bls.ocr.engines.torch_gpu.nodes import Nodes
from router_bls.ocr.engines.torch_gpu.operators import OPERATORS, Operator
from router_bls.ocr.engines.torch_gpu.program import Program
from router_bls.ocr.networks import scripts, upright
from router_bls.ocr.networks.detector import Detector
from router_bls.ocr.networks.recogniser import Recogniser
from router_bls.weights.folder import Weights
from router_bls.weights.manifest import Manifest
from tests.support.cuda_graphs import NoTransfers, RecordedGraph
from tests.support.pages import SAMPLE_LINES
from tests.support.paths import SAMPLE, WEIGHTS

pytestmark = pytest.mark.large

DETECTOR, V6, V4 = "PP-OCRv6_small_det_onnx", "PP-OCRv6_small_rec_onnx", "PP-OCRv4_mobile_rec_onnx"
TORCH = partial(TorchNetwork, device="cpu", small_inputs=True, warn=pytest.fail, capture=False)


class OpenVinoInFloats:
    """The CPU's engine may use bf16, whose rounding would hide a small error."""

    def __init__(self, recipe):
        core, floats = openvino.Core(), {"INFERENCE_PRECISION_HINT": "f32"}
        self._model = core.compile_model(core.read_model(recipe.graph(), b""), "CPU", floats)

    def run(self, inputs):
        return [list(self._model([each]).values()) for each in inputs]


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """torch's threads spin while they wait for each other, and other tests hold the cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def graphs(monkeypatch):
    monkeypatch.setattr(torch.cuda, "CUDAGraph", RecordedGraph)
    monkeypatch.setattr(RecordedGraph, "made", [])
    return RecordedGraph.made


def built(kind, name, engine, **settings):
    return kind(Weights(WEIGHTS, name), Manifest(weights=name, **settings), engine)


@pytest.fixture(scope="module")
def page():
    return decode(SAMPLE.read_bytes())


@pytest.fixture(scope="module")
def boxes(page):
    return built(Detector, DETECTOR, OpenVinoInFloats).find(page)


def test_it_finds_the_boxes_that_openvino_finds(page, boxes):
    found = built(Detector, DETECTOR, partial(TORCH, small_inputs=False)).find(page)
    assert len(found) == len(SAMPLE_LINES)
    np.testing.assert_allclose(found, boxes, atol=0.5)


@pytest.mark.parametrize("name", [V6, V4])
def test_it_reads_in_batches_what_openvino_reads_a_line_at_a_time(page, boxes, name):
    crops = crop_lines(page, boxes)
    expected = built(Recogniser, name, OpenVinoInFloats).read(crops)
    found = built(Recogniser, name, TORCH).read(crops)
    assert found == [(text, pytest.approx(confidence, abs=1e-3)) for text, confidence in expected]


def test_it_reads_in_fp16_through_a_replayed_graph(page, boxes, graphs):
    def engine(recipe):  # FP16 is slow on a CPU
        few = [recipe.specimens()[0][:, :, :96]]
        return TORCH(recipe._replace(specimens=lambda: few), capture=True)

    crop = min(crop_lines(page, boxes), key=lambda crop: crop.shape[1])
    [(text, _)] = built(Recogniser, V6, engine, precision="low").read([crop])
    assert text in SAMPLE_LINES
    written = {each.dtype for *_, tensors in graphs[-1].kernels for each in tensors}
    assert torch.float16 in written


@pytest.mark.parametrize(
    ("kind", "name"), [(Detector, DETECTOR), (Recogniser, V6), (Recogniser, V4)]
)
def test_the_real_networks_never_wait_for_the_device_or_copy_to_it(kind, name):
    seen = []
    built(kind, name, seen.append)
    program = Program(fused(Nodes.parse(seen[0].graph())), "meta", half=True, channels_last=True)
    shape = (1, 64, 96, 3) if kind is Detector else (4, 48, 96, 3)
    pixels = torch.empty(shape, dtype=torch.uint8, device="meta")
    with NoTransfers():
        assert len(program(pixels)[0]) == len(pixels)


def toy(body="y = Mul(x, x)", specimens=None):
    text = f'<ir_version: 9, opset_import: ["": 14]> g (float[n,w] x) => (float[n,w] y) {{{body}}}'
    return Recipe([], onnx.parser.parse_model(text).SerializeToString, specimens)


def rows(count, width=3):
    return np.arange(count * width, dtype=np.float32).reshape(count, width)


def assert_squares(network, inputs):
    for [found], given in zip(network.run(inputs), inputs, strict=True):
        np.testing.assert_array_equal(found, given * given)


def test_once_warm_any_number_of_rows_is_replayed_and_nothing_more_is_captured(graphs):
    network = TORCH(toy(), capture=True)
    network.warm_up([(5,), (3,)], np.float32)
    assert len(graphs) == 2 * len(BATCH_SIZES)
    replays = sum(graph.replays for graph in graphs)
    assert_squares(network, [rows(3), rows(4) + 1, rows(37, 5), rows(1), rows(9)])
    assert len(graphs) == 2 * len(BATCH_SIZES)
    assert sum(graph.replays for graph in graphs) == replays + 5  # 17 narrow rows, and 37 wide
    assert network.run([]) == []


def test_endless_shapes_do_not_take_endless_graphs(graphs):
    network = TORCH(toy(), small_inputs=False, capture=True)
    assert_squares(network, [rows(1, width) for width in range(1, 101)])
    assert 0 < len(graphs) < 100


def test_threads_may_share_it(graphs):
    network = TORCH(toy(), capture=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: assert_squares(network, [rows(n % 7 + 1) + n]), range(200)))


@pytest.mark.parametrize(
    ("body", "answer"),
    [
        ("y = Mul(x, x)", 9e6),  # which overflows
        ("c = Constant<value=float {0.5}>() a = Add(x, c) y = Sub(a, x)", 0.5),  # which is lost
    ],
)
def test_where_fp16_is_wrong_it_says_so_at_load_and_uses_floats(body, answer):
    warnings, large = [], np.full((1, 3), 3000, np.float32)
    network = TORCH(toy(body, lambda: [large]), warn=warnings.append)
    [warning] = warnings
    assert warning.startswith("running in plain 32-bit floats")
    assert "100% of an output wrong" in warning
    assert network.run([large])[0][0].tolist() == [[answer] * 3]


def test_an_overflow_that_the_specimens_did_not_show_is_run_again_in_floats():
    warnings = []
    network = TORCH(toy(specimens=lambda: [rows(1)]), warn=warnings.append)
    assert_squares(network, [rows(2)])
    assert not warnings
    for _ in range(2):
        assert_squares(network, [rows(2), rows(1) + 3000])
    [warning] = warnings
    assert warning.endswith("not finite")


@pytest.mark.parametrize(
    ("kind", "name", "shape"),
    [(Detector, DETECTOR, (1, 96, 96, 3)), (Recogniser, V6, (1, 48, 96, 3))],
)
def test_a_fast_form_that_sees_no_text_is_caught_without_specimens(kind, name, shape, monkeypatch):
    def see_nothing(self, batch, call=Program.__call__):
        outputs = call(self, batch)
        return [*outputs[:-1], outputs[-1] * 0] if self._channels_last else outputs

    seen, warnings = [], []
    built(kind, name, seen.append)
    monkeypatch.setattr(Program, "__call__", see_nothing)
    TORCH(seen[0], warn=warnings.append).run([np.zeros(shape, np.uint8)])
    assert "of an output wrong" in warnings[0]


def test_the_plain_form_does_not_use_tf32(monkeypatch):
    allowed = []
    spy = Operator(lambda a, b: allowed.append(torch.backends.cudnn.allow_tf32) or a * b)
    monkeypatch.setitem(OPERATORS, "Mul", spy)
    TORCH(toy()).run([rows(1)])
    assert allowed == [False, True, True]


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        (scripts.GRAPH, (3, 1, 32, 96)),
        (scripts.LETTERS_GRAPH, (3, 1, 48, 96)),
        (upright.GRAPH, (8, 1, 32, 160)),
    ],
)
def test_the_bundled_classifiers_give_openvinos_answers_through_a_replayed_graph(
    path, shape, graphs
):
    strips = np.random.default_rng(1).standard_normal(shape, np.float32)
    [[expected]] = OpenVinoInFloats(recipe := Recipe.of(path.read_bytes())).run([strips])
    [[found]] = TORCH(recipe, capture=True).run([strips])
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_replay_that_is_wrong_is_caught_without_specimens(graphs, monkeypatch):
    monkeypatch.setattr(RecordedGraph, "replay", lambda self: None)
    warnings = []
    assert_squares(TORCH(toy(), capture=True, warn=warnings.append), [rows(2)])
    assert "of an output wrong" in warnings[0]


@pytest.mark.parametrize("good_captures", [0, 1])
def test_where_a_capture_fails_it_says_so_once_and_still_answers(
    graphs, monkeypatch, good_captures
):
    def capture_end(self, end=RecordedGraph.capture_end):
        end(self)
        if len(graphs) > good_captures:
            raise RuntimeError("operation not permitted when stream is capturing\nand more")

    monkeypatch.setattr(RecordedGraph, "capture_end", capture_end)
    warnings = []
    network = TORCH(toy(), capture=True, warn=warnings.append)
    for width in (3, 5):
        assert_squares(network, [rows(2, width), rows(2, width + 1)])
    [warning] = warnings
    assert warning.endswith("cannot be captured: operation not permitted when stream is capturing")


@pytest.mark.skipif(torch.cuda.is_available(), reason="this torch has a GPU")
def test_a_gpu_instance_whose_torch_has_no_cuda_warns_and_uses_openvino():
    warnings = []
    network = compile_graph(
        toy(), gpu=0, small_inputs=True, warn=pytest.fail, warn_of_fallback=warnings.append
    )
    assert isinstance(network, OpenVinoNetwork)
    assert "this build of torch cannot use it" in warnings[0]


def test_a_gpu_that_torch_has_no_kernels_for_warns_and_uses_openvino(monkeypatch):
    def ones(*args, **kwargs):
        raise RuntimeError("CUDA error: no kernel image is available\nand more")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", ones)
    warnings = []
    network = compile_graph(
        toy(), gpu=0, small_inputs=True, warn=pytest.fail, warn_of_fallback=warnings.append
    )
    assert isinstance(network, OpenVinoNetwork)
    assert warnings[0].endswith("no kernel image is available")
