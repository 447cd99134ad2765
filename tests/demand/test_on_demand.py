"""Models on demand, behind two routers that share the room of two."""

import json
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from router_bls.client import Client, Unavailable
from tests.support import servers, toys
from tests.support.browser import browser_tab, expect
from tests.support.console import at, console
from tests.support.servers import wait_for

pytestmark = pytest.mark.large

TENANTS = [f"t_{letter}" for letter in "abcd"]
ON_DEMAND = "{model: t_*, load: on_demand}"
ROUTES = toys.routes(
    **{"t_*": ON_DEMAND},
    **{"safe_*": f"{{fallback: [{ON_DEMAND}, fixed]}}"},
    fixed="{model: fixed}",
    piped="{model: piped, load: on_demand}",
)
PIPED = f"""
platform: "ensemble"
max_batch_size: 4
{toys.declare("input", X="INT32 1")}{toys.declare("output", BY="STRING 1")}
ensemble_scheduling {{ step {{
  model_name: "step" model_version: -1
  input_map {{ key: "X" value: "X" }} output_map {{ key: "BY" value: "BY" }}
}} }}
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("demand")
    models = scratch / "models"
    for name in (*TENANTS, "fixed", "step"):
        toys.add_toy(models, name)
    (models / "piped" / "1").mkdir(parents=True)
    (models / "piped" / "config.pbtxt").write_text(PIPED)
    toys.add_router(models, "router", ROUTES, instances=2)
    toys.add_counter(models, "counter")
    toys.new(models, "talk", "counter")
    (models / "talk.routes.yaml").write_text(toys.routes(c="{model: counter, load: on_demand}"))
    with servers.served(models, scratch, "router", ROUTER_BLS_MAX_LOADED="2") as running:
        running.at_start = loaded(running)
        yield running


def loaded(server):
    index = server.grpc.get_model_repository_index().models
    return {each.name for each in index if each.state in ("READY", "LOADING", "UNLOADING")}


def on_demand(server):
    return loaded(server) - {"router", "talk", "fixed", "step"}


def new_tenant(server, name):
    toys.add_toy(server.routes.parent, name)
    return name


def said(server, words):
    return server.log.read_text().count(words)


def test_serve_leaves_them_out_with_their_steps(server):
    assert server.at_start == {"router", "talk", "fixed"}


def test_callers_of_a_folder_added_later_share_one_load_which_holds_up_nobody_else(server):
    name = new_tenant(server, "t_late")
    with ThreadPoolExecutor(6) as pool:
        with toys.making(server, name, "slow"):
            callers = [pool.submit(toys.ask, server, models=name) for _ in range(6)]
            wait_for(lambda: name in loaded(server))
            assert toys.who(server, models="fixed") == ["fixed:1"]
            assert toys.who(server, models="t_a") == ["t_a:1"]
            assert server.grpc.is_server_ready()
            with pytest.raises(InferenceServerException, match=r"\[late\].* waiting for it to be"):
                toys.ask(server, models=name, deadline_ms=100)
        calls = [caller.result()[0]["calls"][0] for caller in callers]
    assert {(call["route"], call["model"], call["status"]) for call in calls} == {
        (name, name, "ok")
    }
    assert all(100 < call["load_ms"] <= call["ms"] for call in calls)
    assert "load_ms" not in toys.ask(server, models=name)[0]["calls"][0]
    wait_for(lambda: server.metric("load_waits_total", model="t_*") >= 8)
    assert server.metric("loads_total", status="ok") == 2


@pytest.mark.parametrize("name", ["t_none", "t_*", "t_", "t_a/../fixed", "step", "t_" + "x" * 999])
def test_a_name_reaches_only_the_folders_that_match(server, name):
    with pytest.raises(InferenceServerException, match=r"\[bad_input\].*unknown name") as raised:
        toys.ask(server, models=name)
    assert "t_b" not in raised.value.message()


def test_the_least_recently_used_leaves_and_the_metrics_go_by_the_pattern(server):
    toys.ask(server, models="t_a")
    [call] = toys.ask(server, models="t_b")[0]["calls"]
    time.sleep(0.5 + call["load_ms"] / 1000)  # a model is idle once unused for as long as it loaded
    toys.ask(server, models="t_a")
    [call] = toys.ask(server, models="t_c")[0]["calls"]
    assert call["evictions"] == 1
    assert on_demand(server) == {"t_a", "t_c"}
    wait_for(lambda: server.metric("evictions_total", model="t_*"))
    ours = [line for line in server.metrics_text().splitlines() if line.startswith("router_bls")]
    assert not [line for line in ours if '"t_a"' in line or "t_none" in line]


def test_a_call_and_another_routers_session_keep_their_models(server):
    with Client(server.url) as client, ThreadPoolExecutor(2) as pool:  # noqa: SIM117
        with client.session("talk", models="c") as session:
            session.send({"X": np.int32([[1]])})
            toys.ask(server, models="t_a")
            with toys.making(server, "t_a", "hang"):
                with pytest.raises(InferenceServerException, match="no answer by the request's"):
                    toys.ask(server, models="t_a", deadline_ms=300)  # whose call goes on
                with pytest.raises(InferenceServerException, match="waiting for it to be loaded"):
                    toys.ask(server, models="t_b", deadline_ms=4000)
                assert server.grpc.is_model_ready("t_a")
                waiter = pool.submit(toys.who, server, models="t_b")
            assert waiter.result() == ["t_b:1"]
            state = session.send({"X": np.int32([[2]])})["STATE"].item()
            assert json.loads(state)["seen"] == [1, 2]
    with servers.traffic(lambda: toys.who(server, models="t_b"), clients=1):
        toys.ask(server, models="t_c")
        wait_for(lambda: toys.ask(server, models="t_d") and "counter" not in loaded(server))


def test_a_model_that_lacks_another_is_not_called_twice(server):
    with Client(server.url) as client:
        client.infer("router", {"X": np.int32([[1]])}, models="t_a")
        before = server.grpc.get_inference_statistics("t_a").model_stats[0].execution_count
        with pytest.raises(Unavailable, match="it needs model 'absent', which is not loaded"):
            client.infer("router", {"X": np.int32([[-404]])}, models="t_a")
    assert server.grpc.get_inference_statistics("t_a").model_stats[0].execution_count <= before + 1


def test_a_failed_load_names_its_cause_and_is_not_retried_at_once(server):
    name = new_tenant(server, "t_bad")
    with toys.making(server, name, "broken"):
        for _ in range(10):
            with pytest.raises(InferenceServerException, match="no weights in <path>") as raised:
                toys.ask(server, models=name)
            assert "Traceback" not in raised.value.message()
        assert toys.who(server, models="safe_bad") == ["fixed:1"]
        wait_for(lambda: server.metric("loads_total", status="failed"))
        assert server.metric("loads_total", status="failed") <= 3
        assert server.grpc.is_server_ready()
    wait_for(lambda: toys.who(server, models="safe_bad") == ["t_bad:1"], pause=0.3)


def test_a_model_that_cannot_load_evicts_no_other_until_its_files_change(server):
    name = new_tenant(server, "t_worse")
    code = server.routes.with_name(name) / "1" / "model.py"
    good = code.read_text()
    code.write_text("raise OSError('no weights')")

    def refusal():
        with pytest.raises(InferenceServerException, match="no weights") as raised:
            toys.ask(server, models=name)
        return raised.value.message()

    refusal()
    wait_for(lambda: toys.ask(server, models="t_a,t_b") and on_demand(server) == {"t_a", "t_b"})
    evictions = said(server, "to make room")
    wait_for(lambda: "once it changes or there is room" in refusal(), pause=0.3)
    assert (on_demand(server), said(server, "to make room")) == ({"t_a", "t_b"}, evictions)
    code.write_text(good)
    assert toys.who(server, models=name) == [f"{name}:1"]


def test_twice_the_room_in_steady_use_takes_turns_and_fails_nothing(server):
    counts, before = dict.fromkeys(TENANTS, 0), server.metric("loads_total")
    is_ready = f"http://127.0.0.1:{server.ports.http}/v2/health/ready"

    def keep_asking(name):
        while min(counts.values()) < 50:
            assert toys.who(server, models=name) == [f"{name}:1"]
            counts[name] += 1

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(keep_asking, name) for name in TENANTS]
        while not any(caller.done() for caller in callers):
            assert len(on_demand(server)) <= 2
            urllib.request.urlopen(is_ready).close()
        counts.update(dict.fromkeys(TENANTS, 50))
        for caller in callers:
            caller.result()
    assert server.metric("loads_total") - before < 20


def test_an_ensemble_comes_and_goes_with_its_steps(server):
    assert toys.who(server, models="piped") == ["step:1"]
    toys.ask(server, models="t_a")
    wait_for(lambda: toys.ask(server, models="t_a,t_b") and "step" not in loaded(server))


def test_a_model_that_is_unloaded_by_hand_or_dies_comes_back(server):
    toys.ask(server, models="t_a")
    server.grpc.unload_model("t_a")
    wait_for(lambda: "t_a" not in loaded(server))
    assert toys.who(server, models="t_a") == ["t_a:1"]
    assert not said(server, "died")  # evictions were not taken for deaths
    [worker] = [each for each in server.workers() if each.model == "t_a"]
    servers.kill(worker.pid)
    wait_for(lambda: said(server, "t_a is back"))
    assert toys.who(server, models="t_a") == ["t_a:1"]


@pytest.mark.parametrize("cause", ["a first call", "a revival"])
def test_a_load_holds_up_no_caller_over_http(server, cause):
    """Triton would load on the thread that also has their connections."""
    name = new_tenant(server, f"t_held_{cause.split()[-1]}")
    if cause == "a revival":
        toys.ask(server, models=name)
    before = set(server.workers())
    callers = [HTTPConnection("127.0.0.1", server.ports.http, timeout=20) for _ in range(16)]

    def ask_all():
        for caller in callers:
            caller.request("GET", "/v2/models/fixed/ready")
            with caller.getresponse() as reply:
                assert (reply.status, reply.read()) == (200, b"")

    ask_all()
    with ThreadPoolExecutor(1) as pool, toys.making(server, name, "slow"):
        if cause == "a revival":
            servers.kill(*(each.pid for each in before if each.model == name))
        else:
            pool.submit(toys.ask, server, models=name)
        wait_for(lambda: any(each.model == name for each in set(server.workers()) - before))
        ask_all()
    if cause == "a revival":
        wait_for(lambda: said(server, f"{name} is back"))
    assert toys.who(server, models=name) == [f"{name}:1"]
    for caller in callers:
        caller.close()


def test_health_check_and_the_console_know_that_they_need_not_be_loaded(server):
    assert "router, talk answered" in servers.run("health", "--url", server.url).stdout
    checked = servers.run("routes", "check", server.routes, "--url", server.url)
    assert (checked.returncode, checked.stderr) == (0, "")
    toys.ask(server, models="t_a")
    where = *at(server), "--model-repository", server.routes.parent, "--router=router"
    with console(*where) as url, browser_tab() as tab:
        tab.goto(url)
        expect(tab.locator("#room")).to_contain_text("loaded, in")
        expect(tab.locator("#loads tr", has_text="t_*").locator("td")).to_have_count(6)
        expect(tab.locator("#problems")).to_be_empty()


def test_a_model_that_dies_in_a_call_while_it_is_being_evicted_gives_up_its_room(tmp_path):
    for name in TENANTS[:2]:
        toys.add_toy(models := tmp_path / "models", name)
    toys.add_router(models, "router", toys.routes(**{"t_*": ON_DEMAND}))
    with servers.served(models, tmp_path, "router", ROUTER_BLS_MAX_LOADED="1") as server:
        toys.ask(server, models="t_a")
        with toys.making(server, "t_a", "hang"), ThreadPoolExecutor(1) as pool:
            for name, ms in (("t_a", 300), ("t_b", 3000)):
                with pytest.raises(InferenceServerException, match=r"\[late\]"):
                    toys.ask(server, models=name, deadline_ms=ms)
            waiter = pool.submit(toys.who, server, models="t_b")
            [worker] = [each for each in server.workers() if each.model == "t_a"]
            servers.kill(worker.pid)
            assert waiter.result() == ["t_b:1"]


def test_under_plain_tritonserver_a_budget_of_memory_holds(tmp_path):
    models = tmp_path / "models"
    for name, megabytes in (("t_a", 300), ("t_b", 300), ("t_huge", 600)):
        toys.add_toy(models, name)
        with (models / name / "1" / "weights").open("wb") as weights:
            weights.truncate(megabytes * 1_000_000)
    toys.add_toy(models, "t_theirs")
    toys.add_router(models, "router", toys.routes(**{"t_*": ON_DEMAND}))
    flags = "--model-control-mode=explicit", "--load-model=router", "--load-model=t_theirs"
    budget = {"ROUTER_BLS_MAX_LOADED_BYTES": "500_000_000"}
    with servers.plain(models, tmp_path, "router", flags=flags, **budget) as server:
        assert toys.who(server, models="t_theirs") == ["t_theirs:1"]
        assert len(toys.ask(server, models="t_a,t_b")[0]["calls"]) == 2
        assert len(loaded(server) & {"t_a", "t_b"}) == 1
        with pytest.raises(InferenceServerException, match=r"takes 600.0 MB, and \w+ allows 500"):
            toys.ask(server, models="t_huge")
        assert len(loaded(server) & {"t_a", "t_b"}) == 1  # nothing left for its sake
        assert "t_theirs" in loaded(server)
        assert said(server, "--strict-readiness=false")
