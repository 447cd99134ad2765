"""An adopted router trusts the model that it moved, and no other."""

import asyncio

import pytest

from router_bls.protocol.errors import RouterError
from router_bls.routes.adopted import AdoptedOutputs
from tests.support.memory import Models, table_of

NAMES = ("Y", "CONFIDENCE", "BY")
CASCADE = {"cascade": [{"model": "moved"}, {"model": "other"}], "below": 0.5}


def without(name):
    return lambda outputs: {each: tensor for each, tensor in outputs.items() if each != name}


def answer(models, route, *values, names=NAMES):
    config = {"output": [{"name": name} for name in NAMES]}
    outputs = AdoptedOutputs(config, "moved", single_row=False)
    wanted = outputs.wanted(frozenset(names))
    routed = asyncio.run(models.route(table_of(live=route), *values, needs=wanted.needs))
    return {name: tensor.tolist() for name, tensor in outputs.of(routed, wanted).items()}


@pytest.mark.parametrize("names", [NAMES, ("Y", "BY")])
def test_only_the_moved_model_may_leave_an_output_out(names):
    models = Models()
    models.spoiled = dict.fromkeys(["moved", "other"], without("Y"))
    assert answer(models, {"model": "moved"}, names=names).keys() == set(names) - {"Y"}
    with pytest.raises(RouterError, match="gave no output 'Y'"):
        answer(models, {"model": "other"}, names=names)


def test_a_cascades_rows_come_back_in_order():
    assert answer(Models(), CASCADE, 1, 9, 2, names=["Y", "BY"]) == {
        "Y": [1, 9, 2],
        "BY": [b"other:latest", b"moved:latest", b"other:latest"],
    }


@pytest.mark.parametrize("name", ["CONFIDENCE", "Y"])
def test_a_cascade_fails_without_its_confidence_or_without_some_rows_of_a_named_output(name):
    models = Models()
    models.spoiled["moved"] = without(name)
    with pytest.raises(RouterError, match=f"gave no output '{name}'"):
        answer(models, CASCADE, 1, 9, names=["Y"])
