"""An operator's own copy of the OCR repository, under `router-bls serve`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tritonclient.utils import InferenceServerException

from tests.support import servers, toys
from tests.support.pages import CHINESE, page
from tests.support.paths import REPOSITORY, SAMPLE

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
STUCK = """
import time
from pathlib import Path
from router_bls.backend.stage import Stage

class TritonPythonModel(Stage):
    def prepare(self):
        self.marker = self.instance.folder.with_suffix(".hang")

    def process(self, inputs, parameters):
        while self.marker.exists():
            time.sleep(0.01)
        width = inputs["WIDTH"]
        return {"TEXT": width.astype(bytes).astype(object), "CONFIDENCE": width.astype("f") * 0}
"""
LINE = page("One line")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("changes")
    unused = shutil.ignore_patterns("ocr_en", "ocr_fast")
    repository = Path(shutil.copytree(REPOSITORY, scratch / "my models", ignore=unused))
    second = shutil.copytree(repository / "ocr_zh" / "1", repository / "ocr_zh" / "2")
    (second / "weights.yaml").write_text("weights: PP-OCRv4_mobile_rec_onnx\n")
    (scratch / "stuck.py").write_text(STUCK)
    config = (repository / "ocr_zh" / "config.pbtxt").read_text()
    toys.add_model(repository, "stuck", config, scratch / "stuck.py")
    (repository / "ocr_router.routes.yaml").write_text(ROUTES)
    with servers.served(repository, scratch, "ocr_router") as running:
        yield running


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
    tiny = page("Hi there")
    before = server.statistics("ocr_crop")[0]
    with ThreadPoolExecutor(130) as pool, toys.making(server, "stuck", "hang"):
        flood = [pool.submit(server.ocr, tiny, models="stuck") for _ in range(130)]
        servers.wait_for(lambda: server.statistics("ocr_crop")[0] >= before + 80)
        assert server.ocr(LINE)["text"] == "One line"
        with pytest.raises(InferenceServerException, match=r"\[late\].*stuck"):
            server.ocr(LINE, models="stuck", deadline_ms=300)
        partial = server.ocr(LINE, models="stuck,ocr_zh", need=1, deadline_ms=4000)
        assert (partial["text"], partial["routing"]["partial"]) == ("One line", True)
        assert not any(reply.done() for reply in flood)
    assert all(reply.result()["routing"]["calls"][0]["status"] == "ok" for reply in flood)
