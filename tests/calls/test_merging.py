"""Rows of concurrent requests in one call."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from tritonclient.grpc.model_config_pb2 import ModelConfig

from router_bls.calls.guards.breaker import State
from router_bls.protocol.errors import Busy, Late, RouterError, TimedOut
from router_bls.triton.batching import why_kept_apart
from router_bls.triton.repository import Config
from tests.support.memory import Models, settle, table_of

MERGING = {"model": "a", "merge": "always"}
TABLE = table_of(r=MERGING)


def together(models, *asks):
    async def scenario():
        return await asyncio.gather(*(ask() for ask in asks), return_exceptions=True)

    return asyncio.run(scenario())


def values_of(outcome):
    return [x for part in outcome[0] for x in part.outputs["Y"].tolist()]


def sizes(models):
    return [len(rows) for _, rows in models.calls]


@given(st.lists(st.lists(st.integers(-1, 9), min_size=1, max_size=12), min_size=1, max_size=30))
def test_each_request_gets_its_own_rows_or_its_own_error(requests):
    models = Models(max_rows=8)
    outcomes = together(models, *(lambda each=each: models.ask(TABLE, *each) for each in requests))
    for sent, outcome in zip(requests, outcomes, strict=True):
        assert "X is -1" in str(outcome) if -1 in sent else values_of(outcome) == sent
    assert max(sizes(models)) <= 8


def test_requests_that_come_together_share_a_call_and_one_alone_waits_for_nobody():
    models = Models(max_rows=8)
    together(models, *[lambda: models.ask(TABLE, 1, 2)] * 9)
    models.who(TABLE)
    assert sizes(models) == [8, 8, 2, 1]
    assert models.count("rows_total") == 19


@pytest.mark.parametrize(("joins_rows", "calls"), [(True, [3]), (False, [1, 1, 1])])
def test_merge_true_merges_only_what_triton_would_join(joins_rows, calls):
    models, table = Models(8, joins_rows=joins_rows), table_of(r={"model": "a", "merge": True})
    together(models, *[lambda: models.ask(table)] * 3)
    assert sizes(models) == calls


JOINED = 'backend: "onnxruntime" max_batch_size: 8 dynamic_batching { } '
STEPS = (
    "max_batch_size: 8 ensemble_scheduling { step [ { model_name: 'net' }, { model_name: %r } ] }"
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (JOINED, ""),
        (JOINED.replace('backend: "onnxruntime"', 'platform: "tensorrt_plan"'), ""),
        (STEPS % "net", ""),
        (STEPS % "script", "'script' is on a backend"),
        (STEPS % "absent", "'absent' has no config"),
        (JOINED.replace("onnxruntime", "python"), "is on a backend"),
        (JOINED.replace("onnxruntime", "unheard_of"), "is on a backend"),
        (JOINED.replace("onnxruntime", "pytorch") + 'runtime: "model.py"', "is on a backend"),
        (JOINED.replace("dynamic_batching { }", ""), "no dynamic batching"),
        (JOINED.replace("8", "0"), "takes no batches"),
        (JOINED + "response_cache { enable: true }", "response cache"),
        (JOINED + "batch_input { kind: BATCH_ELEMENT_COUNT }", "where each request ends"),
        (JOINED + "input { is_shape_tensor: true }", "shape tensor"),
    ],
)
def test_what_triton_would_join(text, cause):
    texts = {"m": text, "net": JOINED, "script": JOINED.replace("onnxruntime", "python")}
    configs = {name: Config.of(text_format.Parse(t, ModelConfig())) for name, t in texts.items()}
    found = why_kept_apart("m", configs.get)
    assert (cause in found, bool(found)) == (True, bool(cause))


def test_rows_gather_while_the_model_is_busy():
    async def scenario():
        models, table = Models(max_rows=8), table_of(r={**MERGING, "max_in_flight": 1})
        release, asks = models.hold("a"), []
        for value in range(6):
            asks.append(asyncio.create_task(models.ask(table, value)))
            await settle()
        asks[2].cancel()
        release.set()
        outcomes = await asyncio.gather(*asks[:2], *asks[3:])
        assert (list(map(values_of, outcomes)), sizes(models)) == (
            [[0], [1], [3], [4], [5]],
            [1, 4],
        )

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("other", "shares"),
    [
        ({"heat": 1, "routing_key": "k", "user": "u", "id": "mine", "seconds": 99}, True),
        ({"heat": 2}, False),
        ({"heat": True}, False),
        ({"heat": 1, "tensors": {"X": np.ones(1, np.float32)}}, False),
        ({"heat": 1, "tensors": {"X": np.ones((1, 2), int)}}, False),
        ({"heat": 1, "tensors": {"MORE": np.ones(1)}}, False),
    ],
)
def test_only_what_a_model_could_not_tell_apart_shares_a_call(other, shares):
    models, table = Models(max_rows=8), table_of(r={"split": {"a": 1}, "key": "user"}, a=MERGING)
    together(models, lambda: models.ask(table, heat=1), lambda: models.ask(table, **other))
    assert sizes(models) == ([2] if shares else [1, 1])
    for _, request in models.requests:
        assert (request.id, list(request.parameters.values)) == ("", ["heat"])


def test_a_merged_call_keeps_its_notes_and_shares_with_none_that_has_others():
    models = Models(max_rows=8)
    noted = [lambda: models.ask(TABLE, notes=("careful",))] * 2
    together(models, *noted, lambda: models.ask(TABLE))
    sent = {request.parameters.notes: len(request.tensors["X"]) for _, request in models.requests}
    assert sent == {("careful",): 2, (): 1}


def test_one_requests_deadline_or_cancel_harms_no_other():
    async def scenario():
        models = Models(max_rows=8)
        release = models.hold("a")
        hasty = asyncio.create_task(models.ask(TABLE, 1, seconds=0.05))
        gone, calm = (asyncio.create_task(models.ask(TABLE, value)) for value in (2, 3))
        await settle()
        gone.cancel()
        with pytest.raises(Late):
            await hasty
        release.set()
        assert (values_of(await calm), sizes(models)) == ([3], [3])
        assert models.requests[0][1].context.due == np.inf

    asyncio.run(scenario())


def test_a_nan_fails_only_the_request_whose_row_it_is():
    models = Models(max_rows=8)
    bad, good = together(models, lambda: models.ask(TABLE, np.nan), lambda: models.ask(TABLE, 1.0))
    assert ("NaN" in str(bad), values_of(good), sizes(models)) == (True, [1], [2, 1])


def test_a_merged_answer_that_lacks_a_row_is_given_to_nobody():
    models = Models(max_rows=8)
    models.spoiled["a"] = lambda out: {name: t[-1:] for name, t in out.items()}
    outcomes = together(models, *(lambda x=x: models.ask(TABLE, x) for x in (1, 2, 3)))
    assert list(map(values_of, outcomes)) == [[1], [2], [3]]


def test_a_bad_row_counts_against_the_model_once_and_not_for_each_of_its_mates():
    models, table = Models(max_rows=8), table_of(r={**MERGING, "breaker": {"failures": 2}})
    outcomes = together(models, *(lambda x=x: models.ask(table, x) for x in (-1, 2, 3)))
    assert [isinstance(each, RouterError) for each in outcomes] == [True, False, False]
    assert models.dispatcher.breakers.of(table.routes["r"]).state is State.CLOSED


def test_the_guards_hold_for_merged_calls():
    async def scenario():
        models = Models(max_rows=2)
        table = table_of(r={**MERGING, "max_in_flight": 1, "timeout_ms": 50, "max_wait_ms": 100})
        models.hold("a")
        outcomes = await asyncio.gather(
            *(models.ask(table) for _ in range(5)), return_exceptions=True
        )
        assert (list(map(type, outcomes)), sizes(models)) == ([TimedOut] * 2 + [Busy] * 3, [2])

    asyncio.run(scenario())


def test_a_batch_size_that_grows_while_rows_wait_leaves_none_behind():
    async def scenario():
        models, table = Models(max_rows=2), table_of(r={**MERGING, "max_in_flight": 1})
        release, asks = models.hold("a"), []
        for max_rows, values in ((2, [1]), (2, [2]), (8, [3, 4, 5])):
            models.info = replace(models.info, max_rows=max_rows)
            asks.append(asyncio.create_task(models.ask(table, *values, seconds=10)))
            await settle()
        release.set()
        assert list(map(values_of, await asyncio.gather(*asks))) == [[1], [2], [3, 4, 5]]

    asyncio.run(scenario())
