"""An operator's own copy of the OCR repository, under `router-bls serve`."""

import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from tritonclient.grpc import InferRequestedOutput
from tritonclient.utils import InferenceServerException

from router_bls.client.requests import infer_inputs
from router_bls.protocol.context import Context
from tests.support import servers, toys
from tests.support.console import at, console, status_of
from tests.support.files import document
from tests.support.pages import CHINESE, OTHER_RECOGNISERS, numbered, page
from tests.support.paths import REPOSITORY, SAMPLE
from tests.support.servers import run

pytestmark = pytest.mark.large

ROUTES = """
version: 1
default: ocr_zh
routes:
  ocr_zh: {split: {_zh_old: 50, _zh_new: 50}}
  _zh_old: {model: ocr_zh, version: 1}
  _zh_new: {model: ocr_zh, version: 2}
  watched: {serve: _zh_old, shadow: _zh_new}
  absent: {model: ocr_absent}
  stuck: {model: stuck, max_wait_ms: 200000, timeout_ms: 200000}
"""
LOOSER = """
from router_bls.ocr import Preprocess

class TritonPythonModel(Preprocess):
    def process(self, inputs, parameters):
        outputs = super().process(inputs, parameters)
        outputs["BOXES"][:, [0, 3], 0] -= 5
        return outputs
"""
LINE = page("One line")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("changes")
    unused = shutil.ignore_patterns("ocr_en", "ocr_fast", "ocr_script", *OTHER_RECOGNISERS)
    repository = Path(shutil.copytree(REPOSITORY, scratch / "my models", ignore=unused))
    second = shutil.copytree(repository / "ocr_zh" / "1", repository / "ocr_zh" / "2")
    (second / "weights.yaml").write_text("weights: PP-OCRv4_mobile_rec_onnx\n")
    toys.add_gated(repository, "stuck")
    (repository / "ocr_router.routes.yaml").write_text(ROUTES)
    with servers.served(repository, scratch, "ocr_router", "--cache-mb=1") as running:
        yield running


def test_a_read_on_the_console_is_no_arms_traffic(server):
    def counts():
        return np.array([server.metric(f"{name}_total") for name in ("requests", "arm_requests")])

    with console(*at(server)) as url:
        before = counts()
        assert status_of(f"{url}api/read", LINE) == 200
    server.ocr(LINE)
    servers.wait_for(lambda: all(counts() - before >= (2, 1)))
    assert list(counts() - before) == [2, 1]


def test_two_real_versions_behind_a_split(server):
    confidences = {}
    for key in range(12):
        result = server.ocr(SAMPLE.read_bytes(), routing_key=key)
        line = next(line for line in result["pages"][0]["lines"] if line["text"] == CHINESE[0])
        [call] = result["routing"]["calls"]
        assert result["routing"]["arms"] == {"ocr_zh": call["arm"]}
        assert line["version"] == call["version"] == {"_zh_old": "1", "_zh_new": "2"}[call["arm"]]
        confidences.setdefault(call["version"], set()).add(line["confidence"])
        assert (
            server.ocr(LINE, "http", routing_key=str(key))["routing"]["arms"]["ocr_zh"]
            == call["arm"]
        )
    assert len(confidences["1"]) == len(confidences["2"]) == 1
    assert confidences["1"] != confidences["2"]


def test_a_shadow_counts_the_lines_on_which_two_real_versions_agree(server):
    server.ocr(SAMPLE.read_bytes(), models="watched")
    servers.wait_for(lambda: server.metric("shadow_rows_total", version="2") == 10)
    assert server.metric("shadow_rows_total", outcome="agreed") >= 5


def test_a_model_that_is_not_loaded_is_named_unless_need_allows_it(server):
    with pytest.raises(InferenceServerException, match=r"'ocr_absent'.*not loaded") as caught:
        server.ocr(LINE, "http", models="ocr_zh,absent")
    assert caught.value.status() == "503"
    result = server.ocr(LINE, models="ocr_zh,absent", need=1)
    assert (result["text"], result["routing"]["partial"]) == ("One line", True)


def test_a_flood_for_a_hung_model_holds_up_no_other_route(server):
    def without_the_stuck_one():
        with suppress(InferenceServerException):  # a busy machine can miss the deadline's margin
            return server.ocr(LINE, models="stuck,ocr_zh", need=1, deadline_ms=4000)

    tiny = page("Hi there")
    before = server.statistics("ocr_detect")[0]
    with ThreadPoolExecutor(80) as pool, toys.making(server, "stuck", "hang"):
        flood = [pool.submit(server.ocr, tiny, models="stuck", cache=False) for _ in range(80)]
        servers.wait_for(lambda: server.statistics("ocr_detect")[0] >= before + 6)
        assert server.ocr(LINE)["text"] == "One line"
        with pytest.raises(InferenceServerException, match=r"\[late\].*stuck"):
            server.ocr(LINE, models="stuck", deadline_ms=300)
        partial = servers.wait_for(without_the_stuck_one)
        assert (partial["text"], partial["routing"]["partial"]) == ("One line", True)
        assert run("health", "--url", server.url, "--models=stuck", "--timeout=1").returncode == 1
        assert not any(reply.done() for reply in flood)
        assert server.statistics("ocr_detect")[0] <= before + 6 + 2  # the rest wait outside Triton
    assert all(reply.result()["routing"]["calls"][0]["status"] == "ok" for reply in flood)


def test_an_abandoned_file_is_not_read_to_its_end(server):
    file = np.array([document("TIFF", *["Hi there"] * 40)], object)
    before = server.statistics("ocr_detect")[0]
    inputs, afresh = infer_inputs({"IMAGE": file}), {"cache": False}  # its pages are all alike
    reading = server.grpc.async_infer("ocr", inputs, lambda **_: None, parameters=afresh)
    servers.wait_for(lambda: server.statistics("ocr_detect")[0] > before + 1)
    reading.cancel()
    for _ in range(3):  # these queue behind what is left of it
        assert server.ocr(LINE, cache=False)["text"] == "One line"
    left = server.statistics("ocr_detect")[0]
    assert server.ocr(LINE, cache=False)["text"] == "One line"
    assert server.statistics("ocr_detect")[0] == left + 1 < before + 20


def test_a_context_counts_only_with_this_machines_signature(server):
    signed = Context(began=1, due=1).encoded()
    with pytest.raises(InferenceServerException, match=r"\[late\]"):
        server.ocr(LINE, router_bls_context=signed)
    signature, bracket, fields = signed.partition("[")
    for forged in ("", "0" * len(signature)):
        assert server.ocr(LINE, router_bls_context=forged + bracket + fields)["text"] == "One line"


def test_our_own_parameters_do_not_count_against_a_callers_limit(server):
    most = {f"p{number}": number for number in range(256)}
    assert server.ocr(LINE, **most)["text"] == "One line"
    with pytest.raises(InferenceServerException, match="257 parameters"):
        server.ocr(LINE, **most, more=1, router_bls_context="")


def test_a_recogniser_gets_only_the_parameters_that_the_caller_sent(server):
    assert server.ocr(LINE, models="stuck", language="no")["text"] == "passed"
    assert server.routes.with_name("stuck.entered").read_text() == "language"


def detections(server, action):
    before = server.statistics("ocr_detect")[0]
    action()
    return server.statistics("ocr_detect")[0] - before


def test_the_same_page_for_another_model_is_not_prepared_again(server):
    data, hits = page("Asked twice"), server.cache_hits()
    first = server.ocr(data, models="watched")
    assert detections(server, lambda: server.ocr(data, "http", models="watched")) == 0
    other = server.ocr(data, models="stuck", min_confidence=0)
    assert (first["text"], other["pages"][0]["lines"][0]["model"]) == ("Asked twice", "stuck")
    assert server.cache_hits() == hits + 2
    assert detections(server, lambda: server.ocr(data, cache=False)) == 1
    metric = r'nv_cache_num_hits_per_model\{model="ocr_preprocess".*\} [1-9]'
    assert re.search(metric, server.metrics_text())


@pytest.mark.parametrize("model", ["ocr", "ocr_page"])
def test_a_request_that_wants_no_cache_leaves_nothing_in_it(server, model):
    kept = page("Kept")
    server.ocr(kept)
    for start in range(7):  # together, these would push it out
        server.ocr(page(*numbered(9)[start : start + 3]), model=model, cache=False)
    assert detections(server, lambda: server.ocr(kept)) == 0


def test_direct_calls_to_the_stages_change_no_other_callers_answer(server):
    data = page("Meant for all")
    inputs = {"IMAGE": np.array([data], object), "PAGE": np.array([1, 0], np.int32)}
    stamp = server.infer("ocr_stamp", {"PAGE": inputs["PAGE"]}).as_numpy("STAMP")
    only_size = [InferRequestedOutput("SIZE")]
    server.infer("ocr_preprocess", {**inputs, "STAMP": stamp}, outputs=only_size)
    assert server.ocr(data, deadline_ms=60_000)["text"] == "Meant for all"
    assert server.ocr(data, model="ocr_page")["text"] == "Meant for all"


def test_the_health_check_goes_the_way_of_a_page_that_may_be_cached(server):
    server.grpc.unload_model("ocr_page_cached")
    try:
        servers.wait_for(lambda: not server.grpc.is_model_ready("ocr_page_cached"))
        done = run("health", "--url", server.url)
        assert done.returncode == 1
        assert "ocr_page_cached" in done.stderr
    finally:
        server.grpc.load_model("ocr_page_cached")
    servers.wait_for(lambda: run("health", "--url", server.url).returncode == 0, 120)


def test_an_error_is_never_served_from_the_cache(server):
    data = page("Late at first")
    with pytest.raises(InferenceServerException, match=r"\[late\].*ocr_detect"):
        server.ocr(data, model="ocr_page_cached", router_bls_context=Context(due=1).encoded())
    assert server.ocr(data)["text"] == "Late at first"
    for _ in range(2):
        with pytest.raises(InferenceServerException, match="bad_input"):
            server.ocr(b"junk")


def test_the_cache_is_bounded(server):
    small = [page(*numbered(9)[start : start + 3]) for start in range(7)]
    assert detections(server, lambda: list(map(server.ocr, small + small[-1:] + small[:1]))) == 8
    too_large = page(*numbered(20))
    assert [len(server.ocr(too_large)["text"].splitlines()) for _ in range(2)] == [20, 20]


def test_a_replaced_detectors_output_is_never_served_again(server):
    folder = server.routes.parent / "ocr_detect" / "1"

    def box():
        return server.ocr(LINE)["pages"][0]["lines"][0]["box"]

    old = box()
    (folder / "model.py").write_text(LOOSER)
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(server.grpc.load_model, "ocr_detect")
        while not loading.done():
            box()
        loading.result()
    assert box()[0][0] == old[0][0] - 5
    servers.wait_for(lambda: detections(server, box) == 0)
    assert box()[0][0] == old[0][0] - 5


def test_a_blank_page_comes_from_the_cache_too(server):
    assert [server.ocr(page(""))["pages"][0]["lines"] for _ in range(2)] == [[], []]


def test_all_of_a_documents_pages_meet_one_arm(server):
    calls = server.ocr(document("TIFF", *numbered(12)))["routing"]["calls"]
    assert (len(calls), len({call["arm"] for call in calls})) == (12, 1)


def test_health_fails_on_a_route_that_answers_wrongly(server):
    done = run("health", "--url", server.url, "--models", "stuck", "--json")
    assert (done.returncode, json.loads(done.stdout)["ok"]) == (1, False)
    assert "where the page says" in done.stderr
