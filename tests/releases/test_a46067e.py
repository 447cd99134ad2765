"""What users stored with the release at commit a46067e, under today's code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.releases.install import Install
from tests.support import servers
from tests.support.pages import SAMPLE_LINES, page
from tests.support.paths import SAMPLE

pytestmark = pytest.mark.large

SEVEN = {"X": np.array([[7]], np.int32)}
STEP = "A copy that has no ocr_page_cached"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Path(__file__).with_name("a46067e"), tmp_path / "user")


def test_its_routers_answer_and_its_log_and_samples_are_still_used(folder):
    log = folder / "requests.jsonl"
    before = log.read_text()
    with servers.served(folder / "models", folder, "pick", ROUTER_BLS_LOG=str(log)) as server:
        for model, choice, answer in ("triple", {}, 21), ("pick", {"models": "added"}, 14):
            assert server.infer(model, SEVEN, choice).as_numpy("Y").item() == answer
        [sample] = folder.glob("requests.jsonl.samples/pick/*.npz")
        done = servers.run("health", "--url", server.url, "--model=double", "--sample", sample)
        assert done.returncode == 0, done.stderr
        servers.wait_for(lambda: '"added"' in log.read_text())
    assert log.read_text().startswith(before)
    old, *_, new = map(json.loads, log.read_text().splitlines())
    assert old.keys() - {"sample"} <= new.keys()


def test_its_change_of_routes_is_rolled_back_and_its_adoption_undone(folder):
    Install(folder).output(
        "router-bls routes rollback --routes models/pick.routes.yaml\n"
        "grep -q added models/pick.routes.yaml && exit 1\n"
        "rm -r models/pick models/pick.routes.yaml*\n"
        "router-bls adopt triple --undo --model-repository models"
    )
    assert sorted(path.name for path in folder.glob("models/*/")) == ["double", "triple"]
    restored, twin = (folder / "models" / name / "config.pbtxt" for name in ("triple", "double"))
    assert restored.read_bytes() == twin.read_bytes()


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_its_ocr_repository_reads_with_or_without_the_upgrade_step(folder, is_upgraded):
    if is_upgraded:
        Install(folder).upgrade(STEP)
    flag, data = "--profile=throughput", page("Two words")
    with servers.served(folder / "my_models", folder, "ocr_router", flag) as server:
        assert server.ocr(data, cache=False)["text"] == "Two words"
        for _ in range(2):
            [line] = server.ocr(data, models="watched", words=True)["pages"][0]["lines"]
            assert [word["text"] for word in line["words"]] == ["Two", "words"]
        assert server.cache_hits() == 1

        def judged():
            found = server.series("shadow_measures_total", use="judged")
            return {labels["output"] for labels, _ in found}

        expected = {"TEXT"} if is_upgraded else {"TEXT", "WORDS"}
        servers.wait_for(lambda: judged() >= expected)  # series appear one by one
        [bilingual] = server.ocr(SAMPLE.read_bytes(), models="ocr_en")["pages"]
        assert judged() == expected
    unread = [line.get("script") for line in bilingual["unread"]]
    assert [line["text"] for line in bilingual["lines"]] == list(filter(str.isascii, SAMPLE_LINES))
    assert len(unread) == len(SAMPLE_LINES) - len(bilingual["lines"])
    assert set(unread) == {"chinese" if is_upgraded else None}
    assert (STEP in server.log.read_text()) != is_upgraded
