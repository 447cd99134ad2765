"""Candidates for a model that doubles its input, under live traffic."""

import json
import sys

import pytest
from tritonclient.utils import InferenceServerException

from router_bls.tools.rollout.stages import Stages
from tests.support import servers, toys
from tests.support.paths import ROOT
from tests.support.servers import run, traffic, wait_for

ROUTES = """\
# Ours
version: 1
routes:
  live: {model: old}  # what callers use
  _good: {model: good}
  _failing: {model: failing}
  _wrong: {model: wrong}
  _slow: {model: slow}
"""
CODE = """
import time
import triton_python_backend_utils as pb_utils

class TritonPythonModel:
    def execute(self, requests):
        [x] = (request.inputs()[0].as_numpy() for request in requests)
        return [pb_utils.InferenceResponse([pb_utils.Tensor("Y", %s)])]
"""
ANSWERS = {
    "old": "x * 2",
    "good": "x + x",
    "failing": "1 // 0",
    "wrong": "x * 3",
    "slow": "time.sleep(0.2) or x * 2",
}
QUICK = ["--steps=25,100", "--step-seconds=0", "--min-requests=10", "--patience=60", "--json"]
ANY_SPEED = "--max-latency=1000"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("rollout")
    tensors = toys.declare("input", X="INT32 1") + toys.declare("output", Y="INT32 1")
    for name, answer in ANSWERS.items():
        toys.add_code(scratch / "models", name, f"max_batch_size: 4\n{tensors}", CODE % answer)
    toys.add_router(scratch / "models", "router", ROUTES)
    with servers.plain(scratch / "models", scratch, "router") as server:
        yield server


@pytest.fixture
def server(running):
    running.routes.unlink()
    running.set_routes(ROUTES)
    return running


def ask(server):
    """Who answered, and with what."""
    try:
        report, answers = toys.ask(server, 21, models="live")
    except InferenceServerException:
        return "error", None
    return report["calls"][0]["model"], *toys.column(answers, "Y")


def command(server, candidate, *options):
    where = "--model-repository", server.routes.parent, "--metrics", server.metrics_url
    return "rollout", "live", candidate, *where, *QUICK, *options


def rolled_out(server, candidate, *options):
    """How it ended, and what callers saw meanwhile."""
    with traffic(lambda: ask(server)) as seen:
        done = run(*command(server, candidate, *options))
    assert done.stdout, done.stderr
    return {**json.loads(done.stdout), "status": done.returncode, "log": done.stderr}, set(seen)


def test_a_good_candidate_is_promoted_and_comments_stay(server):
    ending, seen = rolled_out(server, "_good", ANY_SPEED)
    assert (ending["outcome"], ending["status"]) == ("promoted", 0)
    assert ending["log"].count("Passed: ") == 3
    assert seen == {("old", 42), ("good", 42)}
    assert ask(server) == ("good", 42)
    assert run(*command(server, "_good")).returncode == 0  # and does nothing more
    assert "No rollout of 'live' is under way" in run(*command(server, "_good", "--abort")).stderr
    assert server.routes.read_text() == ROUTES.replace("live:", "live: _good\n  _live.before:")


@pytest.mark.parametrize(
    ("candidate", "options", "cause"),
    [
        ("_failing", [ANY_SPEED], "at the shadow, 100.0% of its requests failed"),
        ("_wrong", [ANY_SPEED], "at the shadow, it agreed on 0.0% of rows"),
        ("_slow", [], "at the shadow, it took "),
    ],
)
def test_a_bad_candidate_is_stopped_before_any_caller_sees_it(server, candidate, options, cause):
    ending, seen = rolled_out(server, candidate, *options)
    assert (ending["outcome"], ending["status"]) == ("rolled back", 1)
    assert ending["cause"].startswith(cause)
    assert seen == {("old", 42)}
    assert server.routes.read_text() == ROUTES


def test_a_candidate_that_fails_with_real_traffic_is_rolled_back(server):
    server.set_routes(Stages.found_in(ROUTES.encode(), "live", "_failing")[0].at(25).decode())
    ending, seen = rolled_out(server, "_failing")
    assert ending["cause"].startswith("at 25%, 100.0% of its requests failed")
    assert ("error", None) in seen
    assert server.routes.read_text() == ROUTES
    assert {ask(server) for _ in range(20)} == {("old", 42)}


def test_with_no_traffic_it_holds_and_can_be_aborted(server):
    done = run(*command(server, "_good", "--patience=4"))
    assert done.returncode == 3
    assert json.loads(done.stdout)["outcome"] == "holding"
    assert "shadow: _good" in server.routes.read_text()
    assert run(*command(server, "_good", "--abort")).returncode == 0
    assert server.routes.read_text() == ROUTES


def test_a_killed_rollout_goes_on_from_its_step(server):
    first = command(server, "_good", ANY_SPEED, "--step-seconds=2")
    with servers.beside(*first), traffic(lambda: ask(server)):
        wait_for(lambda: "weight: 25" in server.routes.read_text())
    assert run("routes", "check", server.routes).returncode == 0
    ending, _ = rolled_out(server, "_good", ANY_SPEED)
    assert ending["outcome"] == "promoted"
    assert ending["log"].startswith("At 25%")


def test_a_read_only_file_goes_through_the_publish_command(server, tmp_path):
    toys.config_map(tmp_path, "routes.yaml", ROUTES.encode())
    server.routes.unlink()
    server.routes.symlink_to(tmp_path / "routes.yaml")
    assert "read-only: give --publish" in run(*command(server, "_good")).stderr
    assert "failed, with status 7" in run(*command(server, "_good", "--publish=exit 7 {}")).stderr
    ignored = run(*command(server, "_good", "--publish=true {}", "--patience=1"))
    assert "waiting for every replica to report revision" in json.loads(ignored.stdout)["cause"]

    kubelet = (
        "import sys, pathlib; from tests.support.toys import config_map; "
        f"config_map(pathlib.Path('{tmp_path}'), 'routes.yaml', sys.stdin.buffer.read())"
    )
    publish = f'--publish=cd {ROOT} && {sys.executable} -c "{kubelet}" < {{}}'
    ending, _ = rolled_out(server, "_good", ANY_SPEED, publish, "--steps=100")
    assert ending["outcome"] == "promoted"
    assert ask(server) == ("good", 42)


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--steps=50,5", "--steps must rise"),
        ("--steps=nan", "--steps must rise"),
        ("--metrics=nowhere", "as HOST:PORT"),
        ("--publish=true", "must hold {}"),
    ],
)
def test_mistakes_are_named_and_change_nothing(server, option, cause):
    assert cause in run(*command(server, "_good", option)).stderr
    assert server.routes.read_text() == ROUTES
