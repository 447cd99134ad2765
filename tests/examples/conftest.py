import pytest

from tests.support import servers
from tests.support.paths import ROOT, WEIGHTS


@pytest.fixture(scope="module")
def server(request, tmp_path_factory):
    """The example that the test module is named after."""
    repository = ROOT / "examples" / request.path.stem.removeprefix("test_")
    pulled = servers.run("weights", "pull", "--model-repository", repository, "--weights", WEIGHTS)
    assert pulled.returncode == 0, pulled.stderr
    with servers.example(repository.name, tmp_path_factory.mktemp("example")) as running:
        yield running
