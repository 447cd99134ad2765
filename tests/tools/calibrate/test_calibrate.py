"""With real models, the promise holds on samples that the calibration never saw."""

import json
import shutil
from random import Random

import pytest
from PIL import ImageFilter

from tests.support import servers
from tests.support.pages import numbered, render
from tests.support.paths import REPOSITORY
from tests.support.servers import run

pytestmark = [pytest.mark.large, pytest.mark.timeout(1200)]


def poor_page(chance):
    """A page's lines share its size and blur, so they are far from independent."""
    size = chance.randint(11, 20)
    page = render(chance.sample(numbered(100), 4), size=size, pitch=2 * size, column_width=300)
    return page.filter(ImageFilter.GaussianBlur(chance.uniform(0.08, 0.15) * size))


def test_thresholds_for_ocr_hold_on_pages_that_were_not_seen(tmp_path):
    """The first step alone must miss the goal, or any threshold would do."""
    chance, routes = Random(0), shutil.copy(REPOSITORY / "ocr_router.routes.yaml", tmp_path)
    for name, count in (("seen", 70), ("unseen", 40)):
        (tmp_path / name).mkdir()
        for number in range(count):
            poor_page(chance).save(tmp_path / name / f"{number}.png")
    goal = "--agreement=0.9", "--confidence=0.9", "--plot", tmp_path / "calibrate.png"
    with servers.plain(REPOSITORY, tmp_path, "ocr_router", ROUTER_BLS_ROUTES=routes) as server:
        options = "--url", server.url, "--routes", server.routes, "--json"
        done = run("calibrate", "base", tmp_path / "seen", "--apply", *goal, *options)
        assert done.returncode == 0, done.stdout + done.stderr
        found = json.loads(done.stdout)
        server.wait_for_revision(server.routes.read_bytes())
        options += "--out", tmp_path / "c.html"
        unseen = json.loads(run("compare", "ocr_zh", "base", tmp_path / "unseen", *options).stdout)
    alone, cascade = (route["rows"]["ocr_zh:1"] for route in unseen["routes"])
    assert found["points"][-1]["agreement"] < 0.9 <= unseen["agreement"]
    assert cascade < 0.9 * alone
