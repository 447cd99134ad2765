"""Bundles under plain `tritonserver`, whose Python has nothing of ours."""

import json
import re
import shlex
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from router_bls.protocol.tensors import bfloat16
from tests.support import bucket, bundles, containers, servers, streams, toys
from tests.support.bundles import LARGE, ROUTES, SURE, asker, bundle, check_answers, contents
from tests.support.docs import block
from tests.support.paths import COMMAND, ROOT
from tests.support.servers import QUICK_START, run, traffic, wait_for

pytestmark = pytest.mark.large

EXPLICIT = "--model-control-mode=explicit"
POLL = ["--model-control-mode=poll", "--repository-poll-secs=5"]


@pytest.fixture(scope="module")
def numpy_alone(tmp_path_factory):
    return bundles.python_with(tmp_path_factory.mktemp("bare") / "venv", f"numpy=={np.__version__}")


@pytest.fixture
def in_bucket(shop, numpy_alone, tmp_path):
    """The server, and the bucket's address. For one test, since its polling keeps moto busy."""
    with bucket.serving() as address:
        bucket.upload(shop.laid_over, address)
        with servers.plain(
            f"s3://{address}/{bucket.NAME}/models",
            tmp_path,
            "classify",
            flags=[*POLL, QUICK_START],
            PATH=numpy_alone,
            TRITON_AWS_MOUNT_DIRECTORY=str(tmp_path),
            **bucket.ENVIRONMENT,
        ) as server:
            yield server, address
            server.process.kill()


def test_from_a_bucket_where_a_rollout_changes_the_routes_with_no_failed_request(
    shop, in_bucket, tmp_path
):
    server, address = in_bucket
    check_answers(ask := asker(server))
    models, output = shutil.copytree(shop.models, tmp_path / "models"), tmp_path / "bundled"
    for other in ("old", "classify_fuse"):  # which would only make each step slower
        shutil.rmtree(models / other)
    publish = f"{COMMAND} bundle --model-repository {models} --output {output} && cd {ROOT}"
    publish += f" && {sys.executable} -m tests.support.bucket {output} {address}"
    with traffic(lambda: ask("classify", [1])[0], clients=2) as answers:
        wait_for(lambda: answers)
        done = run(
            *("rollout", "live", "large", "--routes", models / "classify.routes.yaml"),
            *("--steps=100", "--step-seconds=0", "--min-requests=10", "--patience=120"),
            *("--max-errors=0.2", "--min-agreement=0", "--max-latency=1000"),
            *("--metrics", server.metrics_url, "--publish", publish),
        )
    assert done.stdout.startswith("Promoted"), done.stdout + done.stderr
    assert (answers[0], ask("classify", [1])) == (SURE, [LARGE])
    assert {*map(tuple, answers)} == {tuple(SURE), tuple(LARGE)}


def test_from_a_read_only_second_repository_with_no_http_and_only_routers_named(
    shop, numpy_alone, tmp_path
):
    first = shutil.copytree(shop.models, tmp_path / "models")
    second = shutil.copytree(shop.bundled, tmp_path / "bundled")
    for folder in second.iterdir():
        shutil.rmtree(first / folder.name)
    paths = [second, *second.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    # Root writes wherever it likes, so the times tell.
    before = [path.stat().st_ctime_ns for path in paths]
    flags = [f"--model-repository={second}", QUICK_START, "--allow-http=false", EXPLICIT]
    flags += ["--load-model=classify_pipeline", "--load-model=old"]
    with servers.plain(first, tmp_path, "classify", flags=flags, PATH=numpy_alone) as server:
        check_answers(asker(server))
        server.process.kill()
    assert [path.stat().st_ctime_ns for path in paths] == before


CLIENT = """
import json, sys, urllib.request
request = urllib.request.Request({url!r}, {body!r}.encode(), {{"Content-Type": "application/json"}})
try:
    print(urllib.request.urlopen(request).read().decode())
except urllib.error.HTTPError as error:
    sys.exit(error.read().decode())
"""


@pytest.fixture(scope="module")
def stock(shop, tmp_path_factory):
    """Runs a command on the stand-in base, with the bundles mounted over their repository."""
    scratch = tmp_path_factory.mktemp("stock")
    output = shop.bundled
    if sys.version_info[:2] != (3, 11):
        bundle(shop.models, output := scratch / "bundled", "--python=3.11")
    # NVIDIA's image has numpy 1, and the stand-in leaves that to our Dockerfile.
    containers.install_for_debian(scratch / "numpy", "numpy<2")
    mounts = {shop.models: "/models", scratch / "numpy": "/usr/local/lib/python3.11/dist-packages"}
    mounts |= {folder: f"/models/{folder.name}" for folder in output.iterdir()}
    options = [f"--volume={source}:{target}:ro" for source, target in mounts.items()]
    options += ["--read-only", "--tmpfs=/tmp", "--user=1000", "--shm-size=1g"]
    options += ["--env=SAGEMAKER_TRITON_DEFAULT_MODEL_NAME=classify"]
    with tempfile.TemporaryDirectory() as store:  # podman refuses a path as long as pytest's
        engine = containers.find_engine(Path(store))
        image = containers.build_stand_in(engine, scratch / "context")
        shutil.rmtree(scratch / "context")
        yield partial(engine.run, image, options=options)
        engine.remove_images()


def ask_inside(container, url, model, values, output="P", **parameters):
    rows = {"name": "X", "datatype": "INT32", "shape": [len(values), 1], "data": values}
    body = json.dumps({"inputs": [rows], "outputs": [{"name": output}], "parameters": parameters})
    reply = container.python(CLIENT.format(url=url.format(model), body=body))
    [tensor] = json.loads(reply)["outputs"]
    return np.reshape(tensor["data"], tensor["shape"]).tolist()


@pytest.mark.timeout(900)
def test_in_a_container_with_the_readmes_command(stock):
    recipe = shlex.split(block("sh", "bundled/classify:").replace("\\\n", ""), comments=True)
    with stock(*recipe[recipe.index("tritonserver") :]) as container:
        container.wait_for_line("Started Metrics Service")
        assert container.exec("python3", "-c", "import yaml", check=False).returncode == 1
        check_answers(partial(ask_inside, container, "http://127.0.0.1:8000/v2/models/{}/infer"))


@pytest.mark.timeout(900)
def test_in_a_container_with_sagemakers_flags(stock):
    flags = [f"--allow-{name}=false" for name in ("http", "grpc", "metrics")]
    flags += ["--allow-sagemaker=true", EXPLICIT, "--load-model=classify"]
    [more] = re.findall(r'ADDITIONAL_ARGS": "(.*)"', block("sh", "aws sagemaker"))
    with stock("tritonserver", "--model-repository=/models", *flags, *more.split()) as container:
        container.wait_for_line("Started Sagemaker")
        ask = partial(ask_inside, container, "http://127.0.0.1:8080/invocations", "classify")
        assert ask([1, 0] * 10, models="cheap") == [SURE, LARGE] * 10


# Last, so that this server does not run beside the others.
THEIRS = {"pydantic": "1.10.13", "protobuf": "3.20.3", "pyyaml": "6.0.1", "psutil": "5.9.5"}
VERSIONS = """
import yaml, google.protobuf.struct_pb2
import numpy as np
from router_bls.models import FuseClasses, Stage
import pydantic

class Own(pydantic.BaseModel):
    __root__: int  # which pydantic 2 refuses

class TritonPythonModel(Stage):
    def prepare(self):
        self.size = self.instance.repository.config("small").max_batch_size

    def process(self, inputs, parameters):
        words = (self.weights() / "words.txt").read_text()
        import google.protobuf, psutil, pydantic, yaml as again

        assert again is yaml and Own.parse_obj("1").__root__ == 1
        assert "a" in str(google.protobuf.struct_pb2.Value(string_value="a"))
        seen = [each.__version__ for each in (pydantic, google.protobuf, yaml, psutil)]
        return {"P": np.array([*seen, words, str(self.size)], object)}
"""
FLIP = bundles.CLASSIFIER.replace('"P", np.float32(%s)', '"X", -x')
CHAIN = "  flipped: {chain: [{model: flip}, cheap]}\n"
HALVES = """
import ml_dtypes
from router_bls.models import Stage

class TritonPythonModel(Stage):
    def prepare(self):
        pass

    def process(self, inputs, parameters):
        return {"H": (inputs["H"].astype("f") / 2).astype(ml_dtypes.bfloat16)}
"""


@pytest.fixture(scope="module")
def crowded(shop, tmp_path_factory):
    """A server with other versions of our libraries, no HTTP, and its routes in a ConfigMap."""
    scratch = tmp_path_factory.mktemp("crowded")
    models, ports = shutil.copytree(shop.models, scratch / "models"), servers.Ports.free()
    tensors = toys.declare("input", X="INT32 -1,1") + toys.declare("output", P="STRING -1")
    toys.add_code(models, "versions", tensors, VERSIONS)
    (models / "versions" / "1" / "weights.yaml").write_text("weights: someone/words")
    (weights := scratch / "weights" / "someone" / "words").mkdir(parents=True)
    (weights / "words.txt").write_text("hello")
    tensors = toys.declare("input", H="BF16 1") + toys.declare("output", H="BF16 1")
    toys.add_code(models, "halves", tensors, HALVES)
    tensors = toys.declare("input", X="INT32 1") + toys.declare("output", X="INT32 1")
    toys.add_code(models, "flip", f"max_batch_size: 4\n{tensors}", FLIP)
    toys.new(models, "far", "large")
    streams.add_streamer(models, "counter")
    toys.new(models, "stream", "counter")
    for edited in ("classify_fuse", "classify"):
        with (models / edited / "1" / "model.py").open("a") as code:
            code.write("import pydantic\nassert pydantic.VERSION.startswith('1.')\n")
    away = f"  away: {{model: large, url: '127.0.0.1:{ports.grpc}'}}\n"
    (models / "classify.routes.yaml").write_text(ROUTES + away + CHAIN)
    (models / "far.routes.yaml").write_text(f"version: 1\nroutes:\n{away}")
    done = bundle(models, scratch / "bundled")
    assert "'versions' names weights" in done.stderr
    (config_map := scratch / "routes").mkdir()
    for file in models.glob("*.routes.yaml"):
        shutil.copy(file, config_map)
    pins = [f"{name}=={version}" for name, version in THEIRS.items()]
    pins += ["numpy<2", "typing-extensions==4.2.0", "ml-dtypes==0.3.2"]
    with servers.plain(
        bundles.lay_over(models, scratch / "bundled", scratch / "both"),
        scratch,
        "classify",
        flags=[QUICK_START, EXPLICIT, "--load-model=*", "--allow-http=false"],
        ports=ports,
        PATH=bundles.python_with(scratch / "venv", *pins),
        PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION="python",
        ROUTER_BLS_WEIGHTS=str(scratch / "weights"),
        ROUTER_BLS_ROUTES=str(config_map),
    ) as server:
        yield server
        server.process.kill()


def test_the_servers_libraries_do_not_break_ours(crowded):
    with (crowded.routes / "classify.routes.yaml").open("a") as routes:
        routes.write("  late: {model: small, timeout_ms: soon}\n")
    wait_for(lambda: "line 11: late" in crowded.log.read_text())
    check_answers(asker(crowded))


def test_a_chain(crowded):
    assert asker(crowded)("classify", [1, -1] * 10, models="flipped") == [LARGE, SURE] * 10


def test_a_users_model_gets_the_servers_libraries(crowded):
    seen = [each.decode() for each in asker(crowded)("versions", [1])]
    assert seen == [*THEIRS.values(), "hello", "32"]
    reply = crowded.infer("halves", {"H": np.array([3], bfloat16())})
    assert reply.as_numpy("H").tolist() == [1.5]


@pytest.mark.parametrize("router", ["far", "classify"], ids=["as written", "edited"])
def test_a_router_for_other_servers_is_at_most_40_mb(crowded, router):
    assert asker(crowded)(router, [1], models="away") == [LARGE]
    files = contents(crowded.log.parent / "bundled" / router)
    assert sum(map(len, files.values())) <= 40_000_000


def test_a_router_that_streams(crowded):
    direct = streams.streamed(crowded, "counter", 3)
    assert len(direct) == 3
    assert streams.streamed(crowded, "stream", 3) == direct


def test_the_variable_overrides_the_bundled_routes_but_cannot_add_grpc(crowded):
    routes = crowded.routes / "old.routes.yaml"
    routes.write_text(new := toys.routes(a="{model: small}") + "default: a\n")
    crowded.wait_for_revision(new.encode(), "old")
    assert asker(crowded)("old", [1]) == [SURE]
    routes.write_text(new.replace("small", f"large, url: '{crowded.url}'"))
    wait_for(lambda: "bundled without gRPC" in crowded.log.read_text())
    assert asker(crowded)("old", [1]) == [SURE]


def test_a_bundle_is_copied_over_a_running_one_and_loaded_with_no_failed_request(crowded):
    scratch, ask = crowded.log.parent, asker(crowded)
    loads = crowded.log.read_text().count("successfully loaded 'far'")
    with traffic(lambda: ask("far", [1], models="away")[0]) as answers:
        wait_for(lambda: answers)
        shutil.copytree(
            *(scratch / folder / "far" for folder in ("bundled", "both")),
            copy_function=shutil.copyfile,  # in place, as `cp` does
            dirs_exist_ok=True,
        )
        crowded.grpc.load_model("far")
        so_far = len(answers)
        wait_for(lambda: len(answers) > so_far + 10)
    assert crowded.log.read_text().count("successfully loaded 'far'") > loads
    assert {*map(tuple, answers)} == {tuple(LARGE)}
