"""A router asks its server about the models: in buckets, other repositories, and with no HTTP."""

import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import trustme
from tritonclient.utils import InferenceServerException

from router_bls.launcher.settings import Ports
from router_bls.launcher.start.triton import find_triton
from router_bls.protocol.access import ADMIN_TOKEN_HEADER, TOKEN_HEADER
from router_bls.triton.admin import Refused
from router_bls.triton.grpc_admin import GrpcAdmin
from router_bls.triton.workers import Workers
from tests.support import bucket, servers, toys
from tests.support.servers import QUICK_START, run, wait_for

pytestmark = pytest.mark.large

EXPLICIT, NO_HTTP = "--model-control-mode=explicit", "--allow-http=false"
ROUTES = "default: a\n" + toys.routes(
    a="{model: a}", piped="{model: piped}", **{"t_*": "{model: t_*}"}
)
PIPED = f"""
platform: "ensemble" max_batch_size: 2
{toys.declare("input", X="INT32 1")}{toys.declare("output", BY="STRING 1")}
ensemble_scheduling {{ step {{
  model_name: "a" model_version: -1
  input_map {{ key: "X" value: "X" }} output_map {{ key: "BY" value: "BY" }}
}} }}
"""
ROWS = range(20)  # and a toy takes four


@pytest.fixture(scope="module")
def targets(tmp_path_factory):
    models = tmp_path_factory.mktemp("targets")
    for name in ("a", "t_one", "t_two"):
        toys.add_toy(models, name)
    # Only its config's name says whose the instance `pool_0` is.
    named = f'name: "t_two"\n{toys.TOY}instance_group [ {{ name: "pool" kind: KIND_CPU }} ]'
    (models / "t_two" / "config.pbtxt").write_text(named)
    (models / "a" / "config.pbtxt").write_text(toys.TOY + "instance_group [ { kind: KIND_CPU } ]")
    (models / "piped" / "1").mkdir(parents=True)
    (models / "piped" / "1" / ".keep").touch()
    (models / "piped" / "config.pbtxt").write_text(PIPED)
    return models


@pytest.fixture
def routers(tmp_path):
    toys.add_router(tmp_path / "routers", "router", ROUTES)
    return tmp_path / "routers"


@pytest.fixture
def upload():
    """Copies folders into one empty bucket, and gives its address."""

    def copy(*folders):
        for folder in folders:
            bucket.upload(folder, address)
        return f"s3://{address}/{bucket.NAME}/models"

    with bucket.serving() as address:
        yield copy


def plain(routers, scratch, *flags, **environment):
    flags = *flags, QUICK_START
    environment["TRITON_AWS_MOUNT_DIRECTORY"] = str(scratch)
    return servers.plain(
        routers, scratch, "router", flags=flags, **bucket.ENVIRONMENT, **environment
    )


def check_answers(server):
    for route, model in {"t_one": "t_one", "piped": "a", "a": "a"}.items():
        assert toys.who(server, *ROWS, models=route) == [f"{model}:1"] * len(ROWS)
    with pytest.raises(InferenceServerException, match=r"\[bad_input\].*unknown name"):
        toys.who(server, models="t_none")


@pytest.mark.parametrize("flags", [(), (NO_HTTP,), ("--model-control-mode=poll", NO_HTTP)])
def test_models_in_a_bucket(targets, routers, upload, tmp_path, flags):
    with plain(routers, tmp_path, f"--model-repository={upload(targets)}", *flags) as server:
        check_answers(server)
        server.process.kill()


def test_models_in_another_repository_and_a_read_only_router_with_no_port_to_ask(
    targets, routers, tmp_path
):
    paths = [routers, *routers.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = [path.stat().st_ctime_ns for path in paths]  # root writes wherever it likes
    flags = f"--model-repository={targets}", NO_HTTP, "--reuse-grpc-port=true"
    with plain(routers, tmp_path, *flags, PYTHONDONTWRITEBYTECODE="1") as server:
        check_answers(server)
        server.process.kill()
    changed = [
        path for path, at in zip(paths, before, strict=True) if path.stat().st_ctime_ns != at
    ]
    assert set(changed) <= {routers / "router" / "1"}  # Python's own cache of `model.py`


@pytest.mark.parametrize("flags", [(), (NO_HTTP,)])
def test_a_router_that_is_loaded_alone_loads_its_models(targets, routers, tmp_path, flags):
    flags = f"--model-repository={targets}", EXPLICIT, "--load-model=router", *flags
    (routers / "router.routes.yaml").write_text(ROUTES + "  spare: {model: absent}\n")
    with plain(routers, tmp_path, *flags) as server:
        assert toys.who(server, *ROWS) == ["a:1"] * len(ROWS)
        assert toys.who(server, models="piped") == ["a:1"]
        assert not server.grpc.is_model_ready("t_one")
        assert "cannot load 'absent'" in server.log.read_text()
        assert run("health", "--url", server.url).returncode == 0

        with servers.traffic(lambda: toys.who(server)[0]) as answers:
            wait_for(lambda: answers)
            server.set_routes(ROUTES.replace("{model: a}", "{model: t_two}"))
            wait_for(lambda: answers[-1] == "t_two:1")
        assert set(answers) == {"a:1", "t_two:1"}
        server.set_routes(ROUTES)

        server.grpc.unload_model("a")
        wait_for(server.grpc.is_server_ready)
        done = run("health", "--url", server.url)
        assert done.returncode == 1
        assert "route 'a' needs model 'a'" in done.stderr
        server.process.kill()


def test_with_no_port_a_router_whose_models_are_not_loaded_names_the_flags(
    targets, routers, tmp_path
):
    flags = f"--model-repository={targets}", EXPLICIT, "--load-model=router", "--load-model=a"
    off = NO_HTTP, "--allow-grpc=false"
    with pytest.raises(AssertionError, match=r"give Triton --load-model=piped\."):  # in its log
        ExitStack().enter_context(plain(routers, tmp_path, *flags, *off))


def test_tenants_are_loaded_and_unloaded_with_no_http(targets, routers, tmp_path):
    (routers / "router.routes.yaml").write_text(ROUTES.replace("t_*}", "t_*, load: on_demand}"))
    flags = f"--model-repository={targets}", EXPLICIT, "--load-model=router", NO_HTTP
    with plain(routers, tmp_path, *flags, ROUTER_BLS_MAX_LOADED="1") as server:
        for tenant in ("t_one", "t_two"):
            assert toys.who(server, *ROWS, models=tenant) == [f"{tenant}:1"] * len(ROWS)
        assert not server.grpc.is_model_ready("t_one")
        server.process.kill()


def test_tenants_in_a_bucket_are_loaded_on_demand(targets, routers, upload, tmp_path):
    routes = ROUTES.replace("t_*}", "t_*, load: on_demand}")
    (routers / "router.routes.yaml").write_text(routes)
    options = "--model-repository", upload(targets)
    with servers.served(routers, tmp_path, "router", *options, **bucket.ENVIRONMENT) as server:
        assert not server.grpc.is_model_ready("t_one")
        check_answers(server)
        toys.add_toy(tmp_path / "more", "t_late")
        upload(tmp_path / "more")

        def answer():
            try:
                return toys.who(server, models="t_late")
            except InferenceServerException as error:
                assert "unknown name" in error.message()  # noqa: PT017

        assert wait_for(answer, pause=0.5) == ["t_late:1"]


def test_serve_revives_and_restarts_from_a_bucket(targets, routers, upload, tmp_path):
    place, routes = upload(targets, routers), routers / "router.routes.yaml"
    with servers.served(
        place, tmp_path, "router", "--routes", routes, **bucket.ENVIRONMENT
    ) as server:
        wait_for(lambda: "Ready:" in server.log.read_text())
        assert sorted(each.model for each in server.workers()) == ["a", "router", "t_one", "t_two"]
        for worker in server.workers():
            if worker.model.startswith("t_"):
                servers.kill(worker.pid)
        wait_for(lambda: server.log.read_text().count(" is back") == 2)
        assert toys.who(server, models="t_two") == ["t_two:1"]

        [triton] = psutil.Process(server.process.pid).children()
        downloads = [Path(psutil.Process(w.pid).cmdline()[1]) for w in server.workers()]
        triton.send_signal(signal.SIGABRT)
        wait_for(lambda: server.log.read_text().count("Ready:") == 2, 120)
        assert [file.exists() for file in downloads] == [False] * 4
        check_answers(servers.Server(server.process, server.ports, server.log, routes, "127.0.0.1"))


def test_a_call_inside_a_downloaded_models_dead_process_fails(routers, upload, tmp_path):
    for_ever = f"open({str(tmp_path / 'inside')!r}, 'w').close() or 600"
    toys.add_sleeper(tmp_path / "more", "t_slow", for_ever, "max_batch_size: 1")
    place = upload(tmp_path / "more")
    with (
        plain(routers, tmp_path, f"--model-repository={place}") as server,
        ThreadPoolExecutor() as pool,
    ):
        reply = pool.submit(toys.who, server, models="t_slow")
        wait_for((tmp_path / "inside").exists)
        [worker] = [each for each in Workers(server.process.pid).alive() if each.model == "t_slow"]
        servers.kill(worker.pid)
        assert "[unavailable]" in reply.exception(60).message()
        assert "died" in reply.exception().message()
        server.process.kill()


def test_a_router_in_a_bucket_with_no_routes_names_the_cure(routers, upload):
    options = "--model-repository", upload(routers), *servers.port_flags(Ports.free())
    done = run("serve", *options, "--", QUICK_START, **bucket.ENVIRONMENT)
    assert done.returncode == 1
    assert "upload what `router-bls bundle` writes" in done.stderr


def test_serve_takes_routers_from_each_of_several_folders(targets, routers, tmp_path):
    spaced = shutil.copytree(targets, tmp_path / "my models")
    toys.add_router(spaced, "other", ROUTES)
    with servers.served(spaced, tmp_path, "other", "--model-repository", routers) as server:
        check_answers(server)
        assert toys.who(server, router="other") == ["a:1"]
        server.process.kill()
    (routers / "router.routes.yaml").write_text("half written: [\n")
    options = "--model-repository", spaced, "--model-repository", routers
    done = run("serve", *options, *servers.port_flags(Ports.free()))
    assert f"{routers}/router.routes.yaml: line" in done.stderr
    assert "nowhere is not a folder" in run("serve", *options, "--model-repository=nowhere").stderr


def test_a_large_config_comes_and_goes_over_grpc_with_tls_and_a_token(tmp_path):
    note = "x" * 200_000  # more than HTTP/2 sends unasked
    toys.add_sleeper(
        models := tmp_path / "models",
        "m",
        0,
        f'parameters {{ key: "note" value {{ string_value: "{note}" }} }}',
    )
    issued = trustme.CA().issue_cert("elsewhere.example")
    issued.private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "both.pem")
    options = "--token=secret", "--admin-token=own", "--tls-cert", pem, "--tls-key", pem
    with servers.served(models, tmp_path, "", *options) as server:
        rules = [
            f"model-config:{TOKEN_HEADER}=secret",
            f"model-repository:{ADMIN_TOKEN_HEADER}=own",
        ]
        admin = GrpcAdmin("127.0.0.1", server.ports.grpc, rules, has_tls=True)
        assert admin.config("m")["parameters"]["note"]["string_value"] == note
        other = {"note": {"string_value": "y" * 200_000}}
        admin.load("m", admin.config("m") | {"parameters": other})
        assert admin.config("m")["parameters"] == other
        (models / "m" / "1" / "model.py").write_text(
            "raise RuntimeError('no ' + 'layer, ' * 30_000)"
        )
        with pytest.raises(Refused, match="no layer, layer"):
            admin.load("m")
        with pytest.raises(Refused, match="it is not loaded"):
            admin.config("absent")
        with pytest.raises(Refused, match="restricted"):
            admin.versions()
        server.process.kill()


def test_a_triton_that_cannot_answer_late_is_refused(routers, tmp_path):
    """The real server, in a folder that says that it is KServe's default release."""
    triton, home = find_triton(tmp_path), tmp_path / "old"
    binary, *flags = triton.command
    (home / "bin").mkdir(parents=True)
    shutil.copy(binary, home / "bin")
    (home / "lib").symlink_to(Path(binary).parent.parent / "lib")
    (home / "TRITON_VERSION").write_text("2.34.0\n")
    ports = Ports.free()
    command = [home / "bin" / "tritonserver", *flags, f"--model-repository={routers}", QUICK_START]
    command += [*servers.port_flags(ports), *(f"--{n}-address=127.0.0.1" for n in ports._fields)]
    done = subprocess.run(
        command, env=triton.environment, capture_output=True, text=True, timeout=100, check=False
    )
    assert done.returncode == 1
    assert (
        "needs Triton release 24.06 (version 2.47) or later, and this is version 2.34.0"
        in done.stderr
    )
