import json
import os
import socket

import numpy as np
import psutil
import pytest
import tritonclient.grpc as grpc
import tritonclient.http as http
import trustme
from tritonclient.utils import InferenceServerException

from router_bls.client import Client, Unavailable
from router_bls.launcher.settings import Ports, Settings
from router_bls.launcher.start.exposure import exposure_warnings
from router_bls.triton.release import Release, largest_body
from router_bls.triton.repository import Repository
from tests.support import servers, toys
from tests.support.paths import COMMAND
from tests.support.servers import run, wait_for

CALLER = {"router-bls-token": "call"}
ADMIN = {"router-bls-admin-token": "Ad+min/1="}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch, authority = tmp_path_factory.mktemp("access"), trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(scratch / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(scratch / "cert.pem")
    certificate.private_key_pem.write_to_path(scratch / "key.pem")
    toys.add_counter(scratch / "models", "counter")
    toys.add_sleeper(scratch / "models", "m", 0, "max_batch_size: 1")
    toys.new(scratch / "models", "talk", "counter")
    toys.new(scratch / "models", "router", "m")
    np.save(scratch / "sample.npy", np.int32([[1]]))
    flags = "--token=call", "--tls-cert", scratch / "cert.pem", "--tls-key", scratch / "key.pem"
    secret = {"ROUTER_BLS_ADMIN_TOKEN": "Ad+min/1=\n"}
    with servers.served(scratch / "models", scratch, "router", *flags, **secret) as running:
        running.ca = scratch / "ca.pem"
        yield running


def test_our_client_with_a_token_over_tls(server):
    def talk(**options):
        with Client(server.url, **options) as client, client.session("talk") as session:
            return session.send({"X": np.int32([[4]])})["STATE"].item()

    assert b"[4]" in talk(token="call", tls=server.ca)
    for token in (None, "wrong", "Ad+min/1="):
        with pytest.raises(Unavailable, match="needs a token"):
            talk(token=token, tls=server.ca)
    for tls in (False, True):
        with pytest.raises(Unavailable, match="TLS"):
            talk(token="call", tls=tls)


def test_our_commands_with_a_token_over_tls(server):
    sample = server.ca.with_name("sample.npy")
    for command in (
        ["routes", "check", server.routes],
        ["health", "--model=router", "--sample", sample],
    ):
        command += ["--url", server.url, "--tls", server.ca]
        assert run(*command, ROUTER_BLS_TOKEN="call").returncode == 0
        assert "needs a token" in run(*command).stderr


def test_a_callers_token_does_not_administer(server):
    over_http = http.InferenceServerClient(f"127.0.0.1:{server.ports.http}")
    over_grpc = grpc.InferenceServerClient(server.url, ssl=True, root_certificates=str(server.ca))
    for client, prefix in ((over_http, ""), (over_grpc, "triton-grpc-protocol-")):
        caller, admin = ({prefix + k: v for k, v in each.items()} for each in (CALLER, ADMIN))
        with client:
            assert client.is_server_ready()
            with pytest.raises(InferenceServerException, match="restricted"):
                client.get_model_config("m")
            client.get_model_config("m", headers=caller)
            with pytest.raises(InferenceServerException, match="restricted"):
                client.unload_model("m", headers=caller)
            for call in (client.get_log_settings, client.get_system_shared_memory_status):
                with pytest.raises(InferenceServerException, match="restricted"):
                    call(headers=caller)
            client.load_model("m", headers=admin)
    assert "Ad+min" not in server.log.read_text()


def test_no_command_line_shows_a_token(server):
    launcher = psutil.Process(server.process.pid)
    wait_for(lambda: "Ready:" in server.log.read_text())
    words = [word for each in (launcher, *launcher.children(True)) for word in each.cmdline()]
    assert "--token=****" in words
    assert len([word for word in words if "restricted" in word and word.endswith("=****")]) == 2
    assert not [word for word in words if "=call" in word or "Ad+min" in word]


def test_tokens_are_hidden_before_triton_listens_and_routers_still_have_them(tmp_path):
    toys.add_toy(models := tmp_path / "models", "a")
    toys.add_toy(models, "late")
    toys.add_router(models, "router", toys.routes(late="{model: late, load: on_demand}"))
    (slow := models / "a.slow").touch()
    ports = Ports.free()
    options = ["--model-repository", models, *servers.port_flags(ports), "--admin-token", "hush"]
    theirs = ["--http-restricted-api", "statistics:key=hush2"]
    with servers.beside("serve", *options, "--", servers.QUICK_START, *theirs) as process:
        launcher = psutil.Process(process.pid)
        wait_for(lambda: len(launcher.children(recursive=True)) > 2)  # the models are loading
        [triton] = launcher.children()
        wait_for(lambda: "hush" not in " ".join(launcher.cmdline() + triton.cmdline()))
        slow.unlink()
        server = servers.Server(process, ports, tmp_path / "log", None, "127.0.0.1")
        assert toys.who(server, models="late") == ["late:1"]


@pytest.mark.parametrize("size", [3_500_000, 9_000_000, largest_body(), 2 * largest_body()])
def test_a_large_body_with_curls_default_content_type_does_not_end_the_server(server, size):
    address, path = f"127.0.0.1:{server.ports.http}", "/v2/models/router/infer"
    call = {"inputs": [{"name": "X", "datatype": "INT32", "shape": [1, 1], "data": [7]}]}
    body = json.dumps(call).encode()
    assert servers.post(address, path, body.ljust(size), servers.FORM)[0] in (400, 403)
    status, reply = servers.post(address, path, body, servers.FORM, **CALLER)
    assert status == 200
    assert [each["data"] for each in json.loads(reply)["outputs"] if each["name"] == "Y"] == [[7]]


@pytest.mark.parametrize(("host", "in_url"), [("localhost", "localhost"), ("::1", "[::1]")])
def test_a_host_may_be_a_name_or_ipv6(tmp_path, host, in_url):
    try:
        socket.create_server((host, 0), family=socket.getaddrinfo(host, 0)[0][0]).close()
    except OSError:
        pytest.skip(f"this machine cannot listen on {host}")
    toys.add_toy(models := tmp_path / "models", "a")
    toys.add_router(models, "router", toys.routes(a="{model: a, load: on_demand}"))
    ports = Ports.free()
    command = [COMMAND, "serve", "--model-repository", models, *servers.port_flags(ports)]
    with servers.started(
        [*command, "--host", host], os.environ, ports, tmp_path, None, in_url
    ) as server:
        assert toys.who(server, models="a") == ["a:1"]
        assert servers.post(f"{in_url}:{ports.http}", "/v2/repository/index", b"")[0] == 200
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_no_http_keeps_it_on_127_0_0_1_and_dead_models_are_still_revived(tmp_path):
    toys.add_toy(models := tmp_path / "models", "a")
    toys.add_router(models, "router")
    ports, host = Ports.free(), "127.0.0.2"
    command = [COMMAND, "serve", "--model-repository", models, *servers.port_flags(ports)]
    command += ["--host", host, "--no-http"]
    with servers.started(command, os.environ, ports, tmp_path, None, host) as server:
        wait_for(lambda: f"Ready: gRPC {host}:" in server.log.read_text())
        [triton] = psutil.Process(server.process.pid).children()
        listening = {each.laddr for each in triton.net_connections() if each.status == "LISTEN"}
        assert [ip for ip, port in listening if port == ports.http] == ["127.0.0.1"]
        [killed] = [each.pid for each in server.workers() if each.model == "a"]
        servers.kill(killed)
        wait_for(lambda: any(w.model == "a" and w.pid != killed for w in server.workers()))


@pytest.mark.parametrize(
    ("host", "version", "warned"),
    [("0.0.0.0", "2.51.0", True), ("127.0.0.1", "2.51.0", False), ("::", "2.59.1", False)],
)
def test_an_old_triton_past_loopback_is_a_warning(tmp_path, host, version, warned):
    (tmp_path / "TRITON_VERSION").write_text(version)
    settings = Settings(Repository(tmp_path), Ports(1, 2, 3), tmp_path, host=host, token="t")
    warnings = exposure_warnings(settings, Release(tmp_path / "bin" / "tritonserver"))
    assert any("older than release 25.07" in warning for warning in warnings) == warned


@pytest.mark.parametrize("limit", ["-s 8192", "-v 60000000"])
def test_where_stacks_cannot_be_large_serve_starts_and_says_so(tmp_path, limit):
    toys.add_sleeper(models := tmp_path / "models", "m", 0, "")
    ports, limited = Ports.free(), ["bash", "-c", f'ulimit {limit} && exec "$@"', "-", COMMAND]
    command = [*limited, "serve", "--model-repository", models, *servers.port_flags(ports)]
    with servers.started(command, os.environ, ports, tmp_path, None) as server:
        wait_for(lambda: "Ready" in server.log.read_text())
        assert "only small stacks" in server.log.read_text()


@pytest.mark.parametrize(
    ("host", "closed"), [("127.0.0.1", 0), ("::1", 0), ("0.0.0.0", 2), ("::", 2)]
)
def test_past_loopback_administration_is_closed_and_inference_is_not(tmp_path, host, closed):
    flags = Settings(Repository(tmp_path), Ports(1, 2, 3), tmp_path, host=host).flags()
    rules = [flag.partition("=")[2] for flag in flags if "restricted" in flag]
    apis = [rule.partition(":")[0] for rule in rules]
    assert apis == ["model-repository,shared-memory,trace,logging"] * closed
    assert all(len(rule.rpartition("=")[2]) >= 32 for rule in rules)


@pytest.mark.parametrize(
    ("options", "environment", "cause"),
    [
        (["--token", "two words"], {}, "A token must be"),
        ([], {"ROUTER_BLS_TOKEN": ""}, "A token must be"),
        (["--tls-cert", __file__], {}, "go together"),
        (["--tls-cert", __file__, "--tls-key", __file__], {}, "PEM certificate"),
    ],
)
def test_a_guard_that_cannot_work_stops_the_start(options, environment, cause):
    assert cause in run("serve", *servers.port_flags(Ports.free()), *options, **environment).stderr
