import pytest

from tests.support import servers, toys
from tests.support.paths import REPOSITORY


@pytest.fixture(scope="session")
def ocr_server(tmp_path_factory):
    """The committed repository under plain `tritonserver`."""
    with servers.plain(REPOSITORY, tmp_path_factory.mktemp("ocr"), "ocr_router") as server:
        yield server


@pytest.fixture(scope="session")
def toy_server(tmp_path_factory):
    """Toy models behind a router of two instances, under plain `tritonserver`."""
    scratch = tmp_path_factory.mktemp("toys")
    repository = scratch / "models"
    toys.add_toy(repository, "a", versions=(1, 2))
    toys.add_toy(repository, "b")
    toys.add_toy(repository, "c")
    toys.add_router(repository, "router", instances=2)
    toys.add_router(repository, "outer", toys.routes(back="{model: router}"))
    with servers.plain(repository, scratch, "router") as server:
        yield server
