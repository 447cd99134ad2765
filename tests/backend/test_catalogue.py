"""What it costs a router to know its models."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from router_bls.backend.catalogue import Catalogue
from router_bls.triton.repositories import Repositories
from router_bls.triton.workers import Changes
from tests.support import toys


@pytest.fixture
def catalogue(tmp_path):
    for name in ("steady", "other"):
        toys.add_toy(tmp_path, name)
    return Catalogue(Repositories([str(tmp_path)]))


def test_it_knows_a_router_without_listing_a_folder(catalogue, tmp_path, monkeypatch):
    (tmp_path / "other.routes.yaml").touch()
    monkeypatch.setattr(Path, "glob", lambda *_: pytest.fail("a request waits for this"))
    assert catalogue.info("other").reads_context
    assert not catalogue.info("steady").reads_context


def test_a_steady_python_model_is_seldom_asked_about_until_it_is_reloaded(catalogue, monkeypatch):
    def asked_at(seconds, reloaded=()):
        asked = []
        clock = SimpleNamespace(monotonic=lambda: seconds)
        monkeypatch.setattr("router_bls.backend.catalogue.time", clock)
        catalogue.admin.config = lambda model: asked.append(model) or {}
        catalogue.workers.steady = lambda: {"steady"}
        catalogue.workers.look = lambda: Changes(set(), set(reloaded))
        catalogue.refresh({"steady", "other"})
        return sorted(asked)

    assert asked_at(100) == ["other", "steady"]
    assert asked_at(102) == ["other"]
    assert asked_at(102, reloaded=["steady"]) == ["steady"]
    assert asked_at(113) == ["other", "steady"]
