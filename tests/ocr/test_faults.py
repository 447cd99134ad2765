"""What production does to a server: overload, killed workers and, last of all, SIGTERM."""

import asyncio
import shutil
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest
from tritonclient.utils import InferenceServerException

from router_bls.client import AsyncClient, BadInput, Client, Unavailable
from tests.support import servers, toys
from tests.support.files import document
from tests.support.pages import OTHER_RECOGNISERS, numbered, page
from tests.support.paths import REPOSITORY
from tests.support.servers import run, wait_for

pytestmark = pytest.mark.large

LIMITS = {"FILE_BYTES": 900_000, "PIXELS": 2_000_000, "PAGES": 4, "LINES": 9, "REQUESTS": 6}
LIMITS |= {"DEAD_PROCESSES": 99}  # so that no restart hides a loss
LINE = page("One line")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("faults")
    unused = shutil.ignore_patterns("ocr_zh", "ocr_fast", "ocr_script", *OTHER_RECOGNISERS)
    repository = Path(shutil.copytree(REPOSITORY, scratch / "models", ignore=unused))
    toys.add_gated(repository, "gated")
    routes = "default: en\n" + toys.routes(en="{model: ocr_en}", gated="{model: gated}")
    (repository / "ocr_router.routes.yaml").write_text(routes)
    limits = {f"ROUTER_BLS_MAX_{name}": str(value) for name, value in LIMITS.items()}
    with servers.served(repository, scratch, "ocr_router", **limits) as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url, timeout=200) as connected:
        yield connected


@contextmanager
def held(server, call):
    """A request that has reached the model `gated`, and stays there until the block ends."""
    entered = server.routes.with_name("gated.entered")
    entered.unlink(missing_ok=True)
    with ThreadPoolExecutor(1) as pool, toys.making(server, "gated", "hang"):
        reply = pool.submit(call)
        wait_for(entered.exists)
        yield reply


def kill(server, model):
    [pid] = [worker.pid for worker in server.workers() if worker.model == model]
    servers.kill(pid)


def answers(client, models="en"):
    try:
        return client.ocr(LINE, models=models).text
    except Unavailable:
        return None


@pytest.mark.parametrize(
    ("cause", "data"),
    {
        "900,001 bytes, more than the limit of 900,000": bytes(900_001),
        "more than the limit of 2,000,000 pixels": page(*[""] * 100),
        "more than the limit of 4 pages": document("PDF", *"abcde"),
        "10 lines, more than the limit of 9": page(*numbered(10)),
    }.items(),
    ids=range(4),
)
def test_past_a_limit_the_refusal_names_it(server, client, cause, data):
    before = server.statistics("ocr_router")[0]
    with pytest.raises(BadInput, match=cause):
        client.ocr(data)
    assert server.statistics("ocr_router")[0] == before


def test_the_command_waits_for_a_busy_server(server, tmp_path):
    def refusals():
        return server.grpc.get_inference_statistics("ocr").model_stats[0].inference_count

    (file := tmp_path / "line.png").write_bytes(LINE)
    with ThreadPoolExecutor(6) as pool:
        with toys.making(server, "gated", "hang"):
            replies = [pool.submit(server.ocr, LINE, models="gated") for _ in range(5)]
            assert "[busy]" in next(as_completed(replies)).exception().message()
            before = refusals()
            done = pool.submit(run, "ocr", file, "--url", server.url, "--models", "gated")
            wait_for(lambda: refusals() > before + 1)
        assert done.result().stdout == "passed\n"


@pytest.mark.parametrize(("over", "status"), [("grpc", "StatusCode.UNAVAILABLE"), ("http", "503")])
def test_overload_is_refused_before_decoding_and_other_routes_go_on(server, client, over, status):
    before = server.statistics("ocr_stamp")[0]
    with ThreadPoolExecutor(10) as pool, toys.making(server, "gated", "hang"):
        replies = [pool.submit(server.ocr, LINE, over, models="gated") for _ in range(10)]
        for _, refused in zip(range(6), as_completed(replies), strict=False):
            assert refused.exception().status() == status
            assert "[busy] the server is full" in refused.exception().message()
        assert client.ocr(LINE).text == "One line"
    assert [reply.result()["text"] for reply in replies if not reply.exception()] == ["passed"] * 4
    assert server.statistics("ocr_stamp")[0] == before + 5


def test_a_serving_run_has_no_outside_connection(server, client):
    client.ocr(document("PDF", "One", "Two"))
    launcher = psutil.Process(server.process.pid)
    family = [launcher, *launcher.children(recursive=True)]
    ends = [end for each in family for c in each.net_connections() for end in (c.laddr, c.raddr)]
    assert {end.ip.removeprefix("::ffff:") for end in ends if end} == {"127.0.0.1"}


def test_a_killed_stage_fails_the_health_check_and_comes_back(server, client):
    client.ocr(LINE)  # which is now in the cache
    launcher = psutil.Process(server.process.pid)
    launcher.suspend()
    try:
        kill(server, "ocr_detect")
        assert server.grpc.is_server_ready()
        assert run("health", "--url", server.url).returncode == 1
    finally:
        launcher.resume()
    assert wait_for(lambda: answers(client), 120) == "One line"
    assert run("health", "--url", server.url).returncode == 0


@pytest.mark.parametrize("model", ["gated", "ocr_router", "ocr"])
def test_a_request_inside_a_killed_worker_gets_an_error_and_the_next_an_answer(
    server, client, model
):
    async def in_a_loop():
        async with AsyncClient(server.url, timeout=200) as other:
            return await other.ocr(LINE, models="gated")

    with (
        held(server, lambda: client.ocr(LINE, models="gated")) as reply,
        ThreadPoolExecutor() as pool,
    ):
        before = server.statistics("ocr_router")[0]
        second = pool.submit(asyncio.run, in_a_loop())
        wait_for(lambda: server.statistics("ocr_router")[0] > before)
        kill(server, model)
        for each in (reply, second):
            with pytest.raises(Unavailable, match=None if model == "ocr" else "died"):  # a restart
                each.result(100)
    assert wait_for(lambda: answers(client, "gated"), 120) == "passed"
    assert answers(client) == "One line"


def test_after_many_kills_of_the_router_under_load_pdfs_are_read(server, client):
    pdf = document("PDF", "One", "Two", "Three")
    for _ in range(4):
        with held(server, lambda: client.ocr(pdf, models="gated")) as reply:
            time.sleep(1)  # for its other pages to reach the router
            kill(server, "ocr_router")
            with pytest.raises(Unavailable, match="died"):
                reply.result(100)
        wait_for(lambda: answers(client), 120)
    with ThreadPoolExecutor() as pool:
        texts = pool.map(lambda _: client.ocr(pdf).text.split(), range(3))
    assert list(texts) == [["One", "Two", "Three"]] * 3


def test_sigterm_answers_what_was_accepted_and_refuses_the_rest(server, client):
    def is_unready():
        try:
            urllib.request.urlopen(f"http://127.0.0.1:{server.ports.http}/v2/health/ready").close()
        except urllib.error.HTTPError:
            return True
        return False

    with held(server, lambda: client.ocr(document("TIFF", *numbered(4)), models="gated")) as reply:
        server.process.terminate()
        wait_for(lambda: is_unready() and not server.grpc.is_model_ready("ocr"))
        with pytest.raises(InferenceServerException) as caught:
            server.ocr(LINE)
        assert caught.value.status() in ("StatusCode.UNAVAILABLE", "StatusCode.NOT_FOUND")
    assert reply.result().text.split() == ["passed"] * 4
    assert server.process.wait(100) == 0
