import json

import pytest

from router_bls.routes.file.load import load
from router_bls.triton.repository import Repository
from tests.support import toys
from tests.support.servers import run
from tests.support.toys import declare

OUT = declare("output", Y="FP32 10")
CONFIGS = {
    "onnx": 'platform: "onnxruntime_onnx" max_batch_size: 8\n'
    + declare("input", X="FP32 3,-1")
    + OUT,
    "plan": 'platform: "tensorrt_plan" max_batch_size: 4\n'
    + declare("input", X="FP32 3,224")
    + OUT,
    "half": "max_batch_size: 4\n" + declare("input", X="FP16 3,224") + OUT,
    "small": "max_batch_size: 4\n" + declare("input", X="FP32 3,96") + OUT,
    "named": "max_batch_size: 4\n" + declare("input", images="FP32 3,224") + OUT,
    "stateful": "max_batch_size: 4 sequence_batching {}\n" + declare("input", X="FP32 3,224") + OUT,
    "stream": "model_transaction_policy { decoupled: true }\n" + declare("input", X="FP32 3") + OUT,
    "bytes": "max_batch_size: 4\n"
    + declare("input", X="FP32 3,224")
    + declare("output", Y="UINT8 1"),
    "apart": declare("input", **{"stream.Y": "FP32 10"}) + OUT,
    "bare": 'backend: "onnxruntime"',
    "broken": "max_batch_size: many",
}


@pytest.fixture
def repository(tmp_path):
    for name, config in CONFIGS.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "config.pbtxt").write_text(config)
    for version in ("2", "10", "011"):
        (tmp_path / "onnx" / version).mkdir()
    return tmp_path


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_any_backends_config_is_read(repository):
    done = run("new", "r", "--model-repository", repository, "--models", " plan, onnx", "--json")
    written = [str(repository / name) for name in ("r.routes.yaml", "r")]
    assert json.loads(done.stdout) == {"model": "r", "written": written}
    config = Repository(repository).config("r")
    assert config.proto.input[0].dims == [3, -1]
    assert config.outputs == ("Y", "plan.Y", "onnx.Y", "REPORT")
    assert (
        "plan (default): model plan"
        in run("routes", "show", "--model-repository", repository).stdout
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("r plan,half", "Input 'X' differs: 'plan' takes FP32 [-1, 3, 224], and 'half' takes FP16"),
        ("r onnx,plan,small", "'plan' takes FP32 [-1, 3, 224], and 'small' takes FP32 [-1, 3, 96]"),
        ("r plan,named", "Input 'images' differs: 'named' needs it, and 'plan' takes X"),
        ("r plan,stateful", "'stateful' keeps sessions and 'plan' does not"),
        ("r stream --fill=0", "'stream' is decoupled, and a stream holds one model's responses"),
        ("r stream --fuse=Y", "'stream' is decoupled"),
        ("r stream --postprocess=apart", "'stream' is decoupled"),
        ("r stream --postprocess=stream", "No earlier stage gives 'stream' its input 'X'"),
        ("r onnx:2,onnx:10", "Cannot use 'onnx:2': Triton loads only version 10 of 'onnx'"),
        ("r onnx:3", "has no version 3"),
        ("r onnx:latest", "a version is a number"),
        ("r :1", "cannot be used"),
        ("r bare", "pass --url"),
        ("r broken", "config.pbtxt: 1:17"),
        ("r onxx", "the nearest is 'onnx'"),
        ("half plan", "already exists"),
        ("../r plan", "cannot be used"),
        ("r bytes --fill=-1", "-1 does not fit an output of TYPE_UINT8"),
        ("r plan --fuse y", "unknown output 'y'"),
        ("r plan --postprocess named", "No earlier stage gives 'named' its input 'images'"),
        ("r plan --postprocess half", "Tensor 'X' differs: 'half' takes FP16"),
    ],
)
def test_a_refusal_names_its_cause_and_writes_nothing(repository, arguments, cause):
    before = contents(repository)
    name, models, *options = arguments.split()
    done = run("new", name, "--model-repository", repository, "--models", models, *options)
    [line] = done.stderr.splitlines()
    assert cause in line
    assert (done.returncode, contents(repository)) == (1, before)


def test_a_server_supplies_the_configs_that_are_not_on_disk(toy_server, tmp_path):
    (tmp_path / "a").mkdir()
    toys.new(tmp_path, "r", "a", "--url", toy_server.url)
    written = (tmp_path / "r.routes.yaml").read_text()
    assert "a: {model: a, version: 2, max_rows: 4, merge: true}" in written
    options = "--model-repository", tmp_path, "--url", toy_server.url
    assert "loaded only version 1, 2" in run("new", "s", "--models=a:3", *options).stderr
    far = toys.routes(r="{model: elsewhere, version: 9, url: '127.0.0.1:23000'}")
    (tmp_path / "r.routes.yaml").write_text(far)
    assert run("routes", "check", *options).returncode == 0


@pytest.mark.parametrize(
    ("policy", "version", "is_at_risk"),
    [
        ("", 10, True),
        ("version_policy { all { } }", 10, False),
        ("version_policy { specific { versions: [ 2, 30 ] } }", 2, False),
    ],
)
def test_a_route_pins_the_version_that_triton_serves(repository, policy, version, is_at_risk):
    (repository / "onnx" / "config.pbtxt").write_text(CONFIGS["onnx"] + policy)
    done = run("new", "r", "--model-repository", repository, "--models=onnx,plan")
    table = load((repository / "r.routes.yaml").read_bytes())
    assert [route.version for route in table.routes.values()] == [version, None]
    assert ("Before you add a version to 'onnx', put" in done.stdout) == is_at_risk


def test_merging_is_turned_on_only_where_it_is_safe_and_starves_no_batch(tmp_path):
    batching = "max_batch_size: 16 dynamic_batching { }\n"
    configs = {
        "plain": batching + declare("input", X="FP32 -1"),
        "ragged": batching + declare("input", X="FP32 -1 allow_ragged_batch: true"),
        "cached": batching + "response_cache { enable: true }" + declare("input", X="FP32 -1"),
        "padding": batching + declare("input", X="FP32 -1") + declare("output", IDS="INT32 -1"),
        "unbatched": "max_batch_size: 16\n" + declare("input", X="FP32 -1"),
    }
    for name, config in configs.items():
        toys.add_code(tmp_path, name, config + OUT, "")
    toys.new(tmp_path, "inner", "plain")
    toys.new(tmp_path, "r", ",".join([*configs, "inner"]))
    table = load((tmp_path / "r.routes.yaml").read_bytes())
    merged = {name: route.max_in_flight for name, route in table.routes.items() if route.merge}
    assert merged == {"plain": None, "ragged": 16}


def test_fused_scores_must_be_finite_in_each_model_that_gives_them(tmp_path):
    for name, outputs in (("a", ["p:0"]), ("b", ["p:0", "CONFIDENCE"]), ("c", ["Y"])):
        config = declare("input", X="FP32 1") + declare(
            "output", **dict.fromkeys(outputs, "FP32 2")
        )
        toys.add_code(tmp_path, name, config, "")
    toys.new(tmp_path, "r", "a,b,c", "--fuse", "p:0")
    table = load((tmp_path / "r.routes.yaml").read_bytes())
    finite = [route.finite for route in table.routes.values()]
    assert finite == [("p:0",), ("p:0", "CONFIDENCE"), ("CONFIDENCE",)]
    assert run("routes", "check", "--model-repository", tmp_path).stderr == ""


@pytest.mark.parametrize(
    ("options", "choice"),
    [
        ("", "plan,onnx"),
        ("--preprocess=before", "onnx"),
        ("--preprocess=before --fill=0", "plan,onnx"),
        ("--preprocess=before --fuse=Y", "plan,onnx"),
        ("--postprocess=after", "onnx"),
    ],
)
def test_the_closing_hint_is_a_choice_that_the_pipeline_takes(repository, options, choice):
    for name, takes, gives in (("before", "T", "X"), ("after", "Y", "T")):
        shapes = {"T": "STRING 1", "X": "FP32 -1,3,224", "Y": "FP32 -1,10"}
        config = declare("input", **{takes: shapes[takes]})
        toys.add_code(repository, name, config + declare("output", **{gives: shapes[gives]}), "")
    done = run("new", "r", "--model-repository", repository, "--models=plan,onnx", *options.split())
    assert done.stdout.endswith(f'"models": "{choice}".\n')
