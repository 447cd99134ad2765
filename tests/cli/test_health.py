"""`router-bls health` with no arguments, on a server that has no OCR pipeline."""

import json

import psutil
import pytest
from tritonclient.utils import InferenceServerException

from router_bls.triton.workers import Workers
from tests.support import servers, toys
from tests.support.servers import run

ROUTERS = ["ocr", "pair", "talk", "whole"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Routers of each sort. One is a user's own, which happens to be called `ocr`."""
    scratch = tmp_path_factory.mktemp("health")
    models = scratch / "models"
    toys.add_echo(models, "a", 4, TEXT="STRING -1", BF16="BF16 2,3")
    toys.add_echo(models, "b", 0, X="FP32 2 optional: true")
    toys.add_counter(models, "counter")
    for router, model in {"ocr": "a", "whole": "b", "talk": "counter"}.items():
        toys.new(models, router, model)
    toys.add_router(models, "pair", instances=2)
    flags = [servers.QUICK_START, "--model-control-mode=explicit", "--load-model=*"]
    with servers.plain(models, scratch, "pair", flags=flags) as running:
        yield running
        running.process.kill()  # a stop would wait for the stuck router


def health(server, *options):
    return run("health", *options, ROUTER_BLS_URL=server.url)


def last_process_of(server, model):
    workers = Workers(server.process.pid).alive()
    return psutil.Process([worker.pid for worker in workers if worker.model == model][-1])


def test_each_router_answers_and_no_model_runs_and_no_request_is_counted(server):
    done = health(server, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["routers"] == ROUTERS
    assert "the server is ready, and ocr, pair, talk, whole answered" in health(server).stdout
    assert [server.statistics(model)[0] for model in ("a", "b", "counter")] == [0, 0, 0]
    assert server.series("requests_total") == server.series("calls_total") == []


def test_naming_a_model_or_a_choice_still_asks_for_a_real_answer(server):
    for option in ("--model=ocr", "--models=a"):
        assert health(server, option).returncode == 1


def test_a_pinned_version_that_a_newer_one_has_replaced_fails_the_check(server):
    before, first = server.routes.read_text(), server.routes.with_name("b") / "1"
    server.set_routes(toys.routes(old="{model: b, version: 1}"))
    second = first.rename(first.with_name("2"))
    server.grpc.load_model("b")
    try:
        servers.wait_for(server.grpc.is_server_ready)  # once the old version has gone
        done = health(server)
        assert done.returncode == 1
        assert "needs model 'b' (version 1), which is not loaded" in done.stderr
    finally:
        second.rename(first)
        server.grpc.load_model("b")
        server.set_routes(before)
    servers.wait_for(lambda: health(server).returncode == 0)


def test_a_stuck_router_a_dead_instance_and_a_failed_load_each_fail_the_check(server):
    """Triton recovers from none of them, so each is one that the check meets sooner."""
    last_process_of(server, "whole").suspend()
    assert "router 'whole' does not answer" in health(server, "--timeout=3").stderr

    servers.kill(last_process_of(server, "pair").pid)
    for _ in range(2):  # whichever of its two instances has the next turn
        assert "router 'pair' does not answer" in health(server, "--timeout=3").stderr

    with pytest.raises(InferenceServerException):
        server.grpc.load_model("broken", config='{"backend": "none"}', files={"file:1/x": b"0"})
    assert "is not ready" in (done := health(server)).stderr
    assert done.returncode == 1
