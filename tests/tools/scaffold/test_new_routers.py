"""What `router-bls new` writes for versions, ensembles and streams, under `router-bls serve`."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from google.protobuf import json_format
from tritonclient.utils import InferenceServerException

from router_bls.client import Client
from tests.support import servers, toys
from tests.support.docs import block, output_of
from tests.support.servers import run, wait_for
from tests.support.streams import add_streamer, streamed, streaming
from tests.support.toys import STAGE, add_code, declare, new, routes

pytestmark = pytest.mark.large

X = {"X": np.int32([[1], [2]])}
IDS = {"bert": "len(text)", "roberta": "len(text.split())"}


def add_text_model(models, name):
    """With a tokeniser of its own."""
    batching, ids = "max_batch_size: 16\n", {"IDS": "INT32 1"}
    tokenise = f'{{"IDS": np.int32([[{IDS[name]}] for [text] in inputs["TEXT"]])}}'
    config = batching + declare("input", TEXT="STRING 1") + declare("output", **ids)
    add_code(models, f"{name}_tokeniser", config, STAGE % tokenise)
    config = batching + declare("input", **ids) + declare("output", LOGITS="FP32 2")
    add_code(models, name, config, STAGE % '{"LOGITS": np.float32(inputs["IDS"] * [1, -1])}')


def add_streams(models):
    add_streamer(models, "left")
    config = declare("input", X="INT32 1") + declare("output", N="INT32 1", BY="STRING 1")
    add_code(models, "once", config, STAGE % '{"N": inputs["X"], "BY": np.array([b"once"], "O")}')
    new(models, "chat", "left,once")
    config = declare("input", WORD="STRING 1") + declare("output", X="INT32 1", MORE="INT32 1")
    size = 'np.int32([len(inputs["WORD"][0])])'
    add_code(models, "size", config, STAGE % f'dict.fromkeys(["X", "MORE"], {size})')
    config = declare("input", N="INT32 1") + declare("output", SQUARE="INT32 1")
    add_code(models, "square", config, STAGE % '{"SQUARE": inputs["N"] ** 2}')
    new(models, "sized", "left", "--preprocess=size")
    new(models, "squared", "left", "--preprocess=size", "--postprocess=square")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("new")
    models = scratch / "models"
    toys.add_toy(models, "clf", versions=(1, 2))
    new(models, "pick", "clf:1,clf:2")

    config = "max_batch_size: 4\n" + declare("input", PIXELS="FP32 3,-1,-1")
    width = '{"SCORES": np.full((len(inputs["PIXELS"]), 5), inputs["PIXELS"].shape[-1], "f")}'
    add_code(models, "vit", config + declare("output", SCORES="FP32 5"), STAGE % width)
    toys.add_classifier(models, "small", "ab", [0.6, 0.4])
    toys.add_classifier(models, "large", "ab", [0.0, 1.0])
    new(models, "first", "small,large")
    (models / "first.routes.yaml").write_text(block("yaml", "default: trial").replace("PROBS", "P"))
    new(models, "classify", "vit")
    new(models, "patient", "vit")
    file = models / "patient" / "config.pbtxt"
    waits = "dynamic_batching { preferred_batch_size: 4 max_queue_delay_microseconds: 30000000 }"
    file.write_text(file.read_text().replace("dynamic_batching { }", waits))

    for name in IDS:
        add_text_model(models, name)
    new(models, "reviews", "bert_tokeniser+bert,roberta_tokeniser+roberta")
    add_streams(models)
    with (models / "reviews.routes.yaml").open("a") as text:
        text.write("  _aside: {chain: [{model: bert_tokeniser}, {model: bert, max_rows: 99}]}\n")
    with servers.served(models, scratch, "pick") as running:
        yield running


@pytest.fixture
def client(server):
    with Client(server.url, timeout=100) as connected:
        yield connected


def test_serve_warns_of_what_the_configs_say_against_the_routes_before_it_loads(server):
    before = server.log.read_text().partition("Loading and warming up")[0]
    unsynced, warning = [line for line in before.splitlines() if "warning" in line]
    assert "first.routes.yaml: line 7: warning: cheap: " in unsynced
    assert "reviews.routes.yaml: line 7: warning: _aside/chain/1/max_rows: model 'bert'" in warning


def test_two_versions_of_a_model_are_chosen_by_the_names_that_new_was_given(server, client):
    assert client.infer("pick", X)["BY"][0, 0] == b"clf:1"
    assert client.infer("pick", X, models="clf:2")["BY"][0, 0] == b"clf:2"
    for over in ("grpc", "http"):
        both = server.infer("pick", X, {"models": "clf:1,clf:2"}, over)
        assert [both.as_numpy(f"clf:{n}.BY").astype(str)[0, 0] for n in "12"] == ["clf:1", "clf:2"]
    assert "Nothing was changed" in run("routes", "sync", server.routes).stdout
    server.set_routes(server.routes.read_text() + "  ab: {split: {clf:1: 0, clf:2: 10}}\n")
    assert client.infer("pick", X, models="ab").routing.arms == {"ab": "clf:2"}


def test_requests_of_different_shapes_share_one_execution_of_the_router(server, client):
    def ask(width):
        return client.infer("patient", {"PIXELS": np.zeros((1, 3, 2, width), "f")})["SCORES"][0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, [1, 2, 3, 4])) == [1, 2, 3, 4]
    wait_for(lambda: server.statistics("patient")[1] == 4)
    assert server.statistics("patient")[0] == 1


def test_the_manuals_call(server):
    printed = output_of(sys.executable, "python", 'client.infer("classify"', server)
    assert printed == "(2, 5) [('vit', 'latest')]\n"


def test_each_chain_reads_the_text_with_its_own_tokeniser(server, client):
    text = {"TEXT": np.array([[b"a fine film"]], object)}
    assert client.infer("reviews", text)["LOGITS"].tolist() == [[11, -11]]
    assert server.statistics("roberta_tokeniser")[0] == 0
    both = client.infer("reviews", text, models="bert,roberta")
    assert [both[f"{name}.LOGITS"][0, 0] for name in IDS] == [11, 3]


def test_a_model_that_is_not_decoupled_streams_one_response(server):
    assert streamed(server, "chat", 2, models="left") == [("left", 0), ("left", 1)]
    assert streamed(server, "chat", 7, models="once") == [("once", 7)]
    outputs = server.grpc.get_model_metadata("chat").outputs
    assert [output.name for output in outputs] == ["N", "BY", "REPORT"]


@pytest.mark.parametrize(
    ("pipeline", "output", "expected"),
    [("sized_pipeline", "N", [0, 1, 2, 3]), ("squared_pipeline", "SQUARE", [0, 1, 4, 9])],
)
def test_a_pipeline_round_a_streaming_router_streams(server, pipeline, output, expected):
    with streaming(server, pipeline, {"WORD": np.array([b"four"], object)}) as responses:
        assert [each[output].item() for each in responses] == expected


def test_a_streaming_router_refuses_routes_that_need_several_streams(server):
    file = server.routes.with_name("chat.routes.yaml")
    good, bad = file.read_text(), routes(left="{all: [{model: left}, {model: once}]}")
    file.write_text(bad)
    assert "cannot run `all`" in run("routes", "check", file, "--url", server.url).stderr
    wait_for(lambda: server.metric("routes_broken", router="chat"))
    assert streamed(server, "chat", 1, models="left") == [("left", 0)]
    with pytest.raises(InferenceServerException, match="cannot run `all`"):
        server.grpc.load_model("chat", config=reloaded(server, "chat"))
    file.write_text(good)


def reloaded(server, model):
    """Its config, with a change that makes Triton start it afresh."""
    config = server.grpc.get_model_config(model).config
    config.parameters["again"].string_value = "yes"
    return json_format.MessageToJson(config, preserving_proto_field_name=True)


def test_the_readmes_routes(server, client):
    def who(route, **options):
        reply = client.infer("first", X, models=route, **options)
        return [call.model for call in reply.routing.calls], reply["P"][0].argmax()

    assert who("cheap") == (["small", "large"], 1)
    assert who("steady") == (["large"], 1)
    assert {who("trial", parameters={"user_id": str(n)})[1] for n in range(60)} == {0, 1}
    checked = run("routes", "check", server.routes.with_name("first.routes.yaml"))
    assert checked.returncode == 0, checked.stderr
