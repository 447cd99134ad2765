import pytest

from router_bls.launcher.checks import check_port
from router_bls.launcher.settings import Ports
from router_bls.protocol.errors import SetupError
from tests.support import servers, toys
from tests.support.paths import REPOSITORY

DEFAULT_PORTS = Ports(8000, 8001, 8002)


@pytest.fixture(scope="session")
def ocr_server(tmp_path_factory):
    """The committed repository under plain `tritonserver`, on its default ports if free."""
    try:
        for port in DEFAULT_PORTS:
            check_port("127.0.0.1", port, "")
        ports = DEFAULT_PORTS
    except SetupError:
        ports = Ports.free()
    with servers.plain(REPOSITORY, tmp_path_factory.mktemp("ocr"), "ocr_router", ports) as server:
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
