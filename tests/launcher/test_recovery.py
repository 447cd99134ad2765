"""Capacity comes back under `serve`: after deaths, a hang, a change of count, and by a restart."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from tritonclient.http import InferenceServerClient
from tritonclient.utils import InferenceServerException

from router_bls.launcher.settings import Ports
from router_bls.triton.workers import resident
from tests.support import servers, toys
from tests.support.paths import COMMAND
from tests.support.servers import wait_for

pytestmark = pytest.mark.large

TWO = "instance_group [ { kind: KIND_CPU count: 2 } ]"
ROUTES = "default: a\n" + toys.routes(
    a="{model: a}",
    pair="{model: pair}",
    hasty="{model: a, timeout_ms: 200, max_wait_ms: 100, max_in_flight: 1, breaker: {failures: 0}}",
)


def repository_in(scratch, router_instances=1):
    models = scratch / "models"
    toys.add_toy(models, "a")
    toys.add_toy(models, "pair")
    (models / "pair" / "config.pbtxt").write_text(toys.TOY + TWO)
    toys.add_router(models, "router", ROUTES, router_instances)
    return models


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("recovery")
    models = repository_in(scratch, router_instances=2)
    with servers.served(models, scratch, "router", ROUTER_BLS_MAX_DEAD_PROCESSES="99") as running:
        yield running
        running.process.kill()  # a stop would wait for the hung process


def said(server, text):
    return server.log.read_text().count(text)


def workers(server, model):
    return sorted((w for w in server.workers() if w.model == model), key=lambda w: w.started)


def answer(server, **parameters):
    with suppress(InferenceServerException):
        return toys.who(server, **parameters)


def hanging(server, model):
    return list(server.routes.parent.glob(f"{model}.inside*"))


def kill_busy(server, model):
    """Its newest process, with a request inside, so that Triton keeps the old instances."""
    revived = said(server, f"{model} is back")
    with ThreadPoolExecutor() as pool, toys.making(server, model, "hang"):
        for _ in range(count_of(server, model)):  # one at a time, so that each instance takes one
            inside = len(hanging(server, model))
            pool.submit(answer, server, models=model)
            wait_for(lambda inside=inside: len(hanging(server, model)) > inside)
        servers.kill(workers(server, model)[-1].pid)
    wait_for(lambda: said(server, f"{model} is back") > revived, 60)


def count_of(server, model):
    return server.grpc.get_model_config(model).config.instance_group[0].count


def test_a_model_with_two_instances_is_revived_after_every_death(server):
    for _ in range(3):
        earlier = set(workers(server, "pair"))
        kill_busy(server, "pair")
        assert len(set(workers(server, "pair")) - earlier) == 2
        wait_for(lambda: answer(server, models="pair"))
    assert len(workers(server, "pair")) > 2  # which is what hid the later deaths
    assert [toys.who(server, models="pair") for _ in range(8)] == [["pair:1"]] * 8

    servers.kill(workers(server, "pair")[0].pid)  # one that no longer serves
    kill_busy(server, "a")  # a later death, by whose revival the first has been judged
    assert said(server, "A process of pair died") == 3


def lower_the_routers_count_under_load(server):
    folder = server.routes.with_name("router")
    with ThreadPoolExecutor() as pool, servers.traffic(lambda: toys.who(server), 4) as replies:
        with toys.making(server, "pair", "hang"):  # so that both old instances hold requests
            held = [pool.submit(toys.who, server, models="pair") for _ in range(6)]
            wait_for(lambda: hanging(server, "pair"))
            before = set(workers(server, "router"))
            (folder / "config.pbtxt").write_text(toys.ROUTER % 1)
            server.grpc.load_model("router", client_timeout=60)
            assert len(set(workers(server, "router")) - before) == 1  # not changed in place
        assert [reply.result() for reply in held] == [["pair:1"]] * 6
        wait_for(lambda: len(workers(server, "router")) == 1)
    assert {tuple(reply) for reply in replies} == {("a:1",)}
    assert count_of(server, "router") == 1
    assert not said(server, "A process of router died")


def test_a_routers_count_is_lowered_under_load(server):
    lower_the_routers_count_under_load(server)


def test_a_routers_count_is_lowered_under_load_in_a_folder_that_serve_cannot_write(tmp_path):
    models, ports = repository_in(tmp_path, router_instances=2), Ports.free()
    if os.getuid() or not shutil.which("setpriv"):
        pytest.skip("needs setpriv, and root to give the folder to another user")
    os.chown(models / "router" / "1", 10001, 10001)
    command = ["setpriv", "--bounding-set=-dac_override,-fowner", COMMAND, "serve"]
    command += ["--model-repository", models, *servers.port_flags(ports), "--", servers.QUICK_START]
    routes, before = models / "router.routes.yaml", (models / "router" / "1").stat().st_mtime_ns
    with servers.started(command, os.environ, ports, tmp_path, routes) as server:
        wait_for(lambda: said(server, "Ready:"))
        lower_the_routers_count_under_load(server)
        server.process.kill()
    assert (models / "router" / "1").stat().st_mtime_ns == before


def test_a_killed_router_that_held_no_request_is_revived_with_no_restart(server):
    servers.kill(workers(server, "router")[0].pid)
    wait_for(lambda: said(server, "router is back"))
    assert toys.who(server) == ["a:1"]
    assert said(server, "Ready:") == 1


def test_callers_inside_a_killed_router_get_an_error_and_others_their_answers(tmp_path):
    models = repository_in(tmp_path)
    toys.add_router(models, "other", ROUTES)
    with servers.served(models, tmp_path, "router") as server, ThreadPoolExecutor() as pool:
        wait_for(lambda: said(server, "Ready:"))
        for life in (1, 2):  # the second has no rest before it, and finds the routes broken
            taken = [server.statistics("router")[0] + 2, server.statistics("other")[0] + 1]
            with toys.making(server, "pair", "hang"):
                inside = [
                    pool.submit(server.infer, "router", {"X": np.int32([[1]])}, choice, over)
                    for choice, over in (({"models": "pair"}, "grpc"), ({"models": "pair"}, "http"))
                ]
                beside = pool.submit(toys.who, server, models="pair", router="other")
                wait_for(
                    lambda n=taken: [server.statistics(m)[0] for m in ("router", "other")] == n
                )
                if life == 2:
                    server.routes.write_text("half written: [\n")
                servers.kill(workers(server, "router")[0].pid)
                wait_for(lambda: not server.grpc.is_model_ready("other"))
            assert beside.result() == ["pair:1"]
            assert all(reply.exception(60) for reply in inside)
            wait_for(lambda life=life: said(server, "Ready:") > life, 120)
            assert wait_for(lambda: answer(server, router="other")) == ["a:1"]
        assert not server.grpc.is_model_ready("router")
        server.routes.write_text(ROUTES)
        assert wait_for(lambda: answer(server), 60) == ["a:1"]
        assert server.grpc.is_server_ready()
        server.process.kill()


def test_callers_in_a_dead_routers_queue_are_not_left_to_be_refused_one_a_second(tmp_path):
    models = repository_in(tmp_path)
    with servers.served(models, tmp_path, "router") as server, ThreadPoolExecutor(100) as pool:
        wait_for(lambda: said(server, "Ready:"))
        servers.kill(workers(server, "router")[0].pid)
        replies = [pool.submit(answer, server) for _ in range(100)]
        wait_for(lambda: said(server, "Ready:") == 2, 120)
        assert all(reply.done() for reply in replies)
        assert wait_for(lambda: answer(server)) == ["a:1"]
        server.process.kill()


def test_a_worker_that_dies_before_serve_has_seen_it_comes_back(tmp_path):
    models, ports = repository_in(tmp_path), Ports.free()
    options = "--model-repository", models, *servers.port_flags(ports), "--", servers.QUICK_START
    with servers.beside("serve", *options) as process:
        launcher = psutil.Process(process.pid)
        wait_for(lambda: len(launcher.children(recursive=True)) > 2)  # the models are loading
        launcher.suspend()
        routes = models / "router.routes.yaml"
        server = servers.Server(process, ports, tmp_path / "log", routes, "127.0.0.1")
        killed = [workers(server, model)[0].pid for model in ("a", "pair")]
        for pid in killed:
            servers.kill(pid)
        launcher.resume()
        wait_for(
            lambda: [len(workers(server, m)) for m in ("a", "pair")] == [1, 2] and answer(server)
        )
        assert [wait_for(lambda: answer(server, models="pair"))] == [["pair:1"]]


@pytest.mark.parametrize(
    "flag",
    [
        "--allow-grpc=false",
        "--grpc-address=unix:{}/socket",
        "--grpc-restricted-protocol=model-repository:Never-Matches=key",
        "--grpc-max-connection-age=100",  # which ends a connection during a load
    ],
)
def test_where_grpc_is_of_no_use_serve_loads_over_http(tmp_path, flag):
    models, off = repository_in(tmp_path), [flag.format(tmp_path.parent)]
    with (
        servers.served(
            models, tmp_path, "router", "--notice-seconds=60", triton_flags=off
        ) as server,
        InferenceServerClient(f"127.0.0.1:{server.ports.http}") as client,
    ):
        wait_for(lambda: said(server, "Ready:"))
        servers.kill(workers(server, "a")[0].pid)
        wait_for(lambda: said(server, "a is back"))
        assert not said(server, "Cannot load")
        server.process.terminate()
        wait_for(lambda: not client.is_server_ready())
        assert client.is_model_ready("router")
        server.process.kill()


def test_a_hung_model_is_not_busy_once_it_is_reloaded(server):
    def is_busy():
        with pytest.raises(InferenceServerException) as caught:
            toys.who(server, models="hasty")
        return "[busy]" in caught.value.message()

    hung = workers(server, "a")[-1]
    server.routes.with_name(f"a.stick{hung.pid}").touch()
    wait_for(is_busy)
    (server.routes.with_name("a") / "1" / "model.py").touch()
    server.grpc.load_model("a")
    assert wait_for(lambda: answer(server, models="hasty")) == ["a:1"]
    assert hung in server.workers()
    [serving] = [worker for worker in workers(server, "a") if worker.started > hung.started]
    taken = psutil.Process(serving.pid).memory_info().rss
    assert resident(server.workers())["a"] == pytest.approx(taken, rel=0.2)


def test_no_process_outlives_a_killed_serve_even_one_that_cannot_end_itself(server):
    family = psutil.Process(server.process.pid).children(recursive=True)
    psutil.Process(workers(server, "router")[0].pid).suspend()
    server.process.kill()
    try:
        wait_for(lambda: all(map(servers.is_gone, family)))
    finally:
        for process in family:
            with suppress(psutil.Error):
                process.kill()


def test_a_restart_for_a_leak_or_a_crash_keeps_what_was_loaded_and_does_not_loop(tmp_path):
    models = repository_in(tmp_path)
    toys.add_toy(models, "unloaded")
    with servers.served(models, tmp_path, "router", ROUTER_BLS_MAX_DEAD_PROCESSES="1") as server:
        server.grpc.unload_model("unloaded")
        config = server.grpc.get_model_config("pair", as_json=True)["config"]
        config["instance_group"][0]["count"] = 1
        server.grpc.load_model("pair", config=json.dumps(config))
        (models / "pair" / "config.pbtxt").write_text("half written")
        [first] = psutil.Process(server.process.pid).children()
        [region] = [worker.region_file for worker in workers(server, "a")]

        with ThreadPoolExecutor() as pool:
            with toys.making(server, "pair", "hang"):
                held = pool.submit(toys.who, server, *range(9), models="pair")
                server.routes.write_text("half written: [\n")
                kill_busy(server, "a")
                assert region.exists()
                wait_for(lambda: said(server, "The restart waits"), 60)
                assert toys.who(server) == ["a:1"]
                server.routes.write_text(ROUTES)
                wait_for(lambda: not server.grpc.is_model_ready("router"))
            assert held.result() == ["pair:1"] * 9
        assert said(server, "cannot free what 1 dead or replaced") == 2
        wait_for(lambda: said(server, "Ready:") == 2, 120)

        assert not first.is_running()
        assert not region.exists()
        assert wait_for(lambda: answer(server, models="pair")) == ["pair:1"]
        assert sorted(worker.model for worker in server.workers()) == ["a", "pair", "router"]
        assert server.grpc.is_server_ready()

        kill_busy(server, "a")
        wait_for(lambda: said(server, "restarted lately"))
        assert toys.who(server) == ["a:1"]
        assert said(server, "then restarting it") == 1

        # As Triton does itself, when a process dies holding the lock on its shared memory.
        psutil.Process(server.process.pid).children()[0].send_signal(signal.SIGABRT)
        wait_for(lambda: said(server, "Ready:") == 3, 120)
        assert said(server, "Triton crashed with SIGABRT; restarting it") == 1
        assert wait_for(lambda: answer(server, models="pair")) == ["pair:1"]
        assert sorted(worker.model for worker in server.workers()) == ["a", "pair", "router"]
        server.process.kill()


@pytest.mark.parametrize("during", ["drain", "start"])
def test_sigterm_during_a_restart_stops_the_server(tmp_path, during):
    models, scratch = repository_in(tmp_path), tmp_path / "tmp"
    scratch.mkdir()
    variables = {"ROUTER_BLS_MAX_DEAD_PROCESSES": "1", "TMPDIR": str(scratch)}
    with servers.served(models, tmp_path, "router", **variables) as server:
        launcher = psutil.Process(server.process.pid)
        family = launcher.children(recursive=True)
        with ThreadPoolExecutor() as pool:
            with toys.making(server, "pair", "hang"):
                held = pool.submit(toys.who, server, *range(90), models="pair")
                kill_busy(server, "a")
                wait_for(lambda: not server.grpc.is_model_ready("router"))
                (models / "a" / "1" / "model.py").write_text("import time; time.sleep(600)")
                if during == "drain":
                    server.process.terminate()
                    wait_for(lambda: said(server, "Ctrl-C again"))
                    wait_for(lambda: not server.grpc.is_server_ready())
            assert held.result() == ["pair:1"] * 90
        if during == "start":
            wait_for(lambda: not family[0].is_running(), 60)
            wait_for(lambda: len(launcher.children(recursive=True)) > 2, 60)
            family = launcher.children(recursive=True)
            server.process.terminate()
        assert server.process.wait(60) == 0
    wait_for(lambda: all(map(servers.is_gone, family)))
    assert said(server, "Ready:") == 1
    assert not list(Path(scratch).iterdir())
