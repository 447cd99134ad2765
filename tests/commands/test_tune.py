import json

import numpy as np
import pytest
from PIL import Image

from router_bls.launcher.settings import Ports
from tests.support import servers, toys
from tests.support.servers import run


@pytest.fixture
def repository(tmp_path):
    """A model that takes as long for a batch as for a row, and is given no batches."""
    toys.add_sleeper(tmp_path / "models", "m", 0.04, "max_batch_size: 8")
    toys.new(tmp_path / "models", "router", "m")
    np.save(tmp_path / "sample.npy", np.ones((1, 1), np.int32))
    return tmp_path / "models"


def tune(repository, *options, sample="sample.npy"):
    folder = repository.parent
    place = ["--model-repository", repository, "--plot", folder / "plot.png"]
    return run("tune", folder / sample, *place, *options)


def test_tune_writes_a_profile_that_serve_selects(repository, tmp_path):
    original = (repository / "m" / "config.pbtxt").read_text()
    done = tune(repository, "--goal", "throughput", "--budget", 45, "--clients", 8, "--json")
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["written"] == [str(repository / "m" / "configs" / "throughput.pbtxt")]
    assert report["present"]["models"]["m"]["batch_size"] == 1
    assert report["chosen"]["models"]["m"]["max_queue_delay_microseconds"] is not None
    assert (repository / "m" / "config.pbtxt").read_text() == original
    assert Image.open(tmp_path / "plot.png").width > 500

    profile = repository / "m" / "configs" / "throughput.pbtxt"
    profile.write_text(original.replace("max_batch_size: 8", "max_batch_size: 3"))
    with servers.served(repository, tmp_path, "router", "--profile", "throughput") as server:
        reply = server.infer("router", {"X": np.ones((7, 1), np.int32)})
        calls = json.loads(reply.as_numpy("REPORT").item())["calls"]
        assert sorted(call["rows"] for call in calls) == [1, 3, 3]
    assert "was not written by tune" in tune(repository, "--goal", "throughput").stderr


def test_a_limit_that_cannot_be_met_writes_nothing(repository):
    done = tune(repository, "--p99-ms", 1, "--budget", 5)
    assert "rows an execution" in done.stdout
    assert done.returncode == 1
    assert "No settings kept p99 under 1 ms" in done.stderr
    assert not (repository / "m" / "configs").exists()


@pytest.mark.parametrize(
    ("sample", "options", "cause"),
    [
        ("models/router.routes.yaml", [], "'router' takes X, so a sample must be an .npz"),
        ("sample.npy", ["--model", "ruoter"], "the nearest is 'router'"),
        ("sample.npy", ["--profile", "../up"], "cannot name a profile"),
    ],
)
def test_mistakes_are_named(repository, sample, options, cause):
    assert cause in tune(repository, *options, sample=sample).stderr


def test_an_unknown_profile_is_refused_with_those_that_exist():
    done = run("serve", "--profile", "fast", *servers.port_flags(Ports.free()))
    assert "(valid: balanced, latency, throughput)" in done.stderr
