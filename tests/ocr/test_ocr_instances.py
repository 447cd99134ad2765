"""The OCR pipeline as `serve` sizes it on a larger machine."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from router_bls.triton.machine import usable_cores
from tests.support import servers, toys
from tests.support.pages import OTHER_RECOGNISERS, numbered, page
from tests.support.paths import REPOSITORY

pytestmark = pytest.mark.large

SIZED = "ocr_detect", "ocr_router", "ocr_fuse", "ocr_stamp"


def test_two_of_each_stage_read_rightly_and_the_cache_outlives_a_death(tmp_path):
    unused = shutil.ignore_patterns("ocr_zh", "ocr_fast", "ocr_script", *OTHER_RECOGNISERS)
    models = Path(shutil.copytree(REPOSITORY, tmp_path / "models", ignore=unused))
    (models / "ocr_router.routes.yaml").write_text(
        "default: en\n" + toys.routes(en="{model: ocr_en}")
    )
    for config in (models / name / "config.pbtxt" for name in SIZED):
        config.write_text(re.sub(r'"\d+"', f'"{usable_cores() / 8}"', config.read_text()))
    with servers.served(models, tmp_path, "ocr_router") as server:

        def pids(model):
            return [worker.pid for worker in server.workers() if worker.model == model]

        def is_cached():
            before = server.cache_hits()
            assert server.ocr(page("Again"))["text"] == "Again"
            return server.cache_hits() > before

        servers.wait_for(lambda: all(len(pids(name)) == 2 for name in SIZED), 200)
        with ThreadPoolExecutor(6) as pool:
            results = pool.map(server.ocr, map(page, numbered(12)))
            assert [result["text"] for result in results] == numbered(12)
        servers.wait_for(is_cached)
        servers.kill(pids("ocr_detect")[0])
        servers.wait_for(lambda: "ocr_detect is back" in server.log.read_text(), 120)
        servers.wait_for(is_cached)
