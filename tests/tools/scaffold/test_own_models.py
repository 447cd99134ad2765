"""Routers that `router-bls new` wrote for a user's models, under plain `tritonserver`."""

import asyncio
import json

import numpy as np
import pytest
import tritonclient.grpc as grpc
from tritonclient.utils import InferenceServerException

from router_bls.client import AsyncClient, BadInput, Client
from router_bls.protocol.tensors import bfloat16, numpy_type
from tests.support import servers, toys
from tests.support.docs import block
from tests.support.toys import STAGE, add_classifier, add_code, declare, new

pytestmark = pytest.mark.large

TYPES = [
    *("BOOL", "FP16", "BF16", "FP32", "FP64", "STRING"),
    *(f"{kind}{bits}" for kind in ("INT", "UINT") for bits in (8, 16, 32, 64)),
]
X = np.arange(10, dtype=np.int32).reshape(-1, 1)
CHAIN = """
platform: "ensemble"
max_batch_size: 4
input { name: "X" data_type: TYPE_INT32 dims: 1 }
%s
ensemble_scheduling { step {
  model_name: "%s" model_version: -1
  input_map { key: "X" value: "X" } output_map { key: "P" value: "P" }
} }
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("own")
    models = scratch / "models"
    toys.add_toy(models, "a")
    toys.add_toy(models, "b")
    new(models, "pick", "a,b")

    for name in ("all1", "all2"):
        toys.add_echo(models, name, 2, **{kind: f"{kind} 3" for kind in TYPES})
    new(models, "types", "all1,all2", "--fill", "7")

    toys.add_echo(models, "whole1", 0, M="FP32 -1,2", V="INT64 -1")
    toys.add_echo(models, "whole2", 0, M="FP32 -1,2")
    new(models, "whole", "whole1,whole2")
    toys.add_echo(models, "batched", 2, M="FP32 2")
    new(models, "mixed", "batched,whole2")

    twice = declare("input", X="INT32 -1,1") + declare("output", X="INT32 -1,1", N="INT64 1")
    add_code(
        models, "twice", twice, STAGE % '{"X": inputs["X"] * 2, "N": np.array([len(inputs["X"])])}'
    )
    total = declare("input", **{"a.Y": "INT32 -1,1", "b.Y": "INT32 -1,1"}) + declare(
        "output", SUM="INT32 -1,1"
    )
    add_code(models, "total", total, STAGE % '{"SUM": inputs["a.Y"] + inputs["b.Y"]}')
    new(models, "summed", "a,b", "--preprocess", "twice", "--postprocess", "total")
    new(models, "prepared", "a,b", "--preprocess", "twice")

    add_classifier(models, "pets", ["cat", "dog"], [0.6, 0.4])
    add_classifier(models, "wild", ["fox", "dog", "cat"], [0.1, 0.8, 0.1])
    new(models, "animal", "pets,wild", "--fuse", "P")
    (models / "animal_fuse" / "1" / "model.py").write_text(block("python", "def surest"))
    for name in ("pets", "wild"):
        (models / f"{name}_chain/1").mkdir(parents=True)
        scores = declare("output", P=f"FP32 {2 if name == 'pets' else 3}")
        (models / f"{name}_chain/config.pbtxt").write_text(CHAIN % (scores, name))
    new(models, "chains", "pets_chain,wild_chain", "--fuse", "P")

    config = "max_batch_size: 4\n" + declare("input", X="INT32 1")
    config += declare("output", **{"Y": "FP32 1", "half.Y": "FP32 1"})
    halves = '{"Y": np.float32(inputs["X"]), "half.Y": np.float32(inputs["X"] / 2)}'
    add_code(models, "floats", config, STAGE % halves)
    new(models, "unlike", "a,floats", "--preprocess", "twice")
    new(models, "dotted", "floats")
    with servers.plain(models, scratch, "pick", flags=[servers.QUICK_START]) as running:
        yield running


def outputs(server, model, tensors, wanted=(), **parameters):
    asked = [grpc.InferRequestedOutput(name) for name in wanted] or None
    reply = server.infer(model, tensors, parameters, outputs=asked)
    return {out.name: reply.as_numpy(out.name) for out in reply.get_response().outputs}


@pytest.mark.parametrize("over", ["grpc", "http"])
def test_existing_callers_change_only_the_model_name(server, over):
    direct, routed = (server.infer(model, {"X": X[:3]}, over=over) for model in ("a", "pick"))
    for name in ("Y", "SCORE", "BY"):
        np.testing.assert_array_equal(routed.as_numpy(name), direct.as_numpy(name), strict=True)


def test_one_chosen_model_answers_under_its_own_names_whatever_the_batch(server):
    found = outputs(server, "pick", {"X": X}, models="b")
    assert set(found) == {"Y", "SCORE", "BY", "SEEN", "REPORT"}
    assert (found["Y"] == 2 * X).all()
    assert set(found["BY"].ravel()) == {b"b:1"}
    assert set(outputs(server, "pick", {"X": X}, ["b.Y"], models="b")) == {"b.Y"}
    with pytest.raises(InferenceServerException, match=r"'a\.Y' is of a model that did not answer"):
        outputs(server, "pick", {"X": X}, ["b.Y", "a.Y"], models="b")


def test_our_client_gives_the_outputs_with_the_report(server):
    async def in_a_loop():
        async with AsyncClient(server.url) as other:
            return await other.infer("pick", {"X": X}, outputs=["b.Y"], models=["a", "b"])

    with Client(server.url) as client:
        reply = client.infer("pick", {"X": X[:3]}, models="b")
        assert reply["Y"].tolist() == [[0], [2], [4]]
        assert client.infer("a", {"X": X[:1]}, request_id="mine")["SEEN"][0, 0].startswith(b"mine ")
        routed = client.infer("pick", {"X": X[:1]}, request_id="mine", routing_key="key")
        assert routed["SEEN"][0, 0].startswith(b"mine ")
        assert [(call.model, call.rows) for call in reply.routing.calls] == [("b", 3)]
        with pytest.raises(KeyError, match="nearest is 'SCORE'"):
            reply["SCORES"]
        assert client.infer("a", {"X": X[:1]}, outputs=["Y"], report=False).routing is None
        with pytest.raises(BadInput, match="pass `report=False`"):
            client.infer("a", {"X": X[:1]}, outputs=["Y"])
        with pytest.raises(TypeError, match="nearest is 'models'"):
            client.infer("pick", {"X": X[:1]}, modles="b")
        with pytest.raises(TypeError, match="nearest is 'routing_key'"):
            client.session("pick", routingkey="b")
        with pytest.raises(BadInput, match="nearest is 'a'"):
            client.infer("pick", {"X": X}, models="aa")
    both = asyncio.run(in_a_loop())
    assert (both.outputs.keys(), both.routing.outputs) == ({"b.Y"}, {"a": ["a"], "b": ["b"]})


def test_several_models_answer_apart(server):
    found = outputs(server, "pick", {"X": X}, models="a,b")
    assert "Y" not in found
    assert (found["a.BY"][0], found["b.BY"][0]) == (b"a:1", b"b:1")
    with pytest.raises(InferenceServerException, match=r"bad_input.*several were chosen.*a\.Y"):
        outputs(server, "pick", {"X": X}, ["Y"], models="a,b")


def test_a_partial_result_is_apart_and_says_so(server):
    with toys.making(server, "b", "fail"):
        found = outputs(server, "pick", {"X": X[:1]}, models="a,b", need=1)
    assert set(found) & {"Y", "a.Y", "b.Y"} == {"a.Y"}
    assert json.loads(found["REPORT"].item())["partial"]


def test_unchosen_outputs_can_be_filled_and_every_datatype_passes(server):
    values = np.arange(15).reshape(5, 3)
    sent = {kind: values.astype(numpy_type(kind)) for kind in TYPES}
    sent["STRING"] = np.array([[b"\xff\0", b"", b"%d" % row] for row in range(5)], object)
    assert sent["BF16"].dtype == bfloat16()
    found = outputs(server, "types", sent, models="all2")
    for kind, tensor in sent.items():
        for name in (f"{kind}_out", f"all2.{kind}_out"):
            np.testing.assert_array_equal(found[name], tensor, strict=True)
        filled = np.full((5, 3), b"" if kind == "STRING" else 7, tensor.dtype)
        np.testing.assert_array_equal(found[f"all1.{kind}_out"], filled, strict=True)


@pytest.mark.parametrize("rows", [3, 0])
def test_non_batching_models_get_the_request_whole(server, rows):
    sent = {"M": np.ones((rows, 2), np.float32), "V": np.arange(7)}
    found = outputs(server, "whole", sent, models="whole1,whole2")
    assert found["whole1.V_out"].tolist() == list(range(7))
    assert found["whole2.M_out"].shape == (rows, 2)
    assert outputs(server, "whole", {"M": sent["M"]}, models="whole2")["BY"].tolist() == [b"whole2"]


def test_batching_and_non_batching_models_share_a_router(server):
    rows = np.arange(10, dtype=np.float32).reshape(5, 2)
    found = outputs(server, "mixed", {"M": rows}, models="batched,whole2")
    assert found["batched.M_out"].tolist() == found["whole2.M_out"].tolist() == rows.tolist()


def test_buckets_by_size_give_one_tensor_in_the_rows_order_also_under_a_redefined_name(server):
    buckets = "{switch: {tensor: X}, up_to: {4: {model: a}}, else: b}"
    before = server.routes.read_text()
    server.set_routes(toys.routes(a=buckets, b="{model: b}"))
    shuffled = X[[9, 0, 5, 4, 7, 1, 2, 8, 3, 6]]
    found = outputs(server, "pick", {"X": shuffled}, models="a")
    assert (found["Y"] == 2 * shuffled).all()
    assert found["BY"].ravel().tolist() == [b"a:1" if x <= 4 else b"b:1" for x in shuffled.ravel()]
    assert (outputs(server, "pick", {"X": shuffled}, models="a,b")["a.BY"] == found["BY"]).all()
    server.set_routes(before)


def test_the_three_stage_ensemble(server):
    before = server.statistics("twice")[0]
    both = outputs(server, "summed_pipeline", {"X": X}, models="a,b")
    assert (both["SUM"].tolist(), both["N"].tolist()) == ((8 * X).tolist(), [10])
    assert server.statistics("twice")[0] == before + 1
    assert (outputs(server, "summed_pipeline", {"X": X}, models="b")["SUM"] == 4 * X).all()
    assert (outputs(server, "prepared_pipeline", {"X": X}, models="b")["Y"] == 4 * X).all()


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, {"dog": 0.6, "cat": 0.35, "fox": 0.1}),
        ({"top_k": 1}, {"dog": 0.6}),
        ({"threshold": 0.3}, {"dog": 0.6, "cat": 0.35}),
        ({"fusion": "vote"}, {"dog": 0.5, "cat": 0.5}),
        ({"fusion": "surest"}, {"dog": 0.8, "fox": 0.1, "cat": 0.1}),
        ({"models": "pets"}, {"cat": 0.6, "dog": 0.4}),
    ],
)
def test_classifiers_with_different_labels_are_fused(server, parameters, expected):
    found = outputs(server, "animal_pipeline", {"X": X}, **{"models": "pets,wild", **parameters})
    rows = json.loads(found["RESULT"].item())["rows"]
    assert len(rows) == 10
    assert [(each["label"], each["score"]) for each in rows[9]["labels"]] == list(expected.items())


@pytest.mark.parametrize(("router", "model"), [("animal", "wild"), ("chains", "wild_chain")])
def test_tritons_classification_extension_still_gives_labels(server, router, model):
    asked = [grpc.InferRequestedOutput(f"{model}.P", class_count=1)]
    reply = server.infer(router, {"X": X[:2]}, {"models": model}, outputs=asked)
    assert [text.split(b":")[-1] for text in reply.as_numpy(f"{model}.P").ravel()] == [b"dog"] * 2


def test_ensembles_are_fused_by_the_labels_of_their_steps(server):
    found = outputs(server, "chains_pipeline", {"X": X[:1]}, models="pets_chain,wild_chain")
    [row] = json.loads(found["RESULT"].item())["rows"]
    assert [each["label"] for each in row["labels"]] == ["dog", "cat", "fox"]


def test_outputs_of_one_name_in_two_datatypes_are_each_given_as_they_are(server):
    with pytest.raises(InferenceServerException, match=r"ask for 'floats\.Y'"):
        outputs(server, "unlike", {"X": X}, models="floats")
    [given] = outputs(server, "unlike", {"X": X}, ["floats.Y"], models="floats").values()
    np.testing.assert_array_equal(given, np.float32(X), strict=True)
    for model, expected in {"a": 4 * X, "floats": np.float32(2 * X)}.items():
        found = outputs(server, "unlike_pipeline", {"X": X}, models=model)
        np.testing.assert_array_equal(found[f"{model}.Y"], expected, strict=True)


def test_an_output_whose_name_looks_prefixed_is_not_lost(server):
    assert outputs(server, "dotted", {"X": X})["half.Y"].tolist() == (X / 2).tolist()
