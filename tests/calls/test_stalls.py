"""Calls that never end, in a model that hangs, dies or is reloaded."""

import asyncio

import pytest

from router_bls.protocol.errors import (
    TimedOut,
    Unavailable,
)
from tests.support.memory import Models, guarded, settle, table_of


def test_calls_in_a_dead_process_fail_and_make_room():
    async def scenario():
        models, table = Models(), guarded(max_in_flight=1, max_wait_ms=0)
        models.hold("a")
        lost = asyncio.create_task(models.ask(table))
        await settle()
        models.dispatcher.died("a", "step")
        with pytest.raises(Unavailable, match="the process of 'step' died"):
            await lost
        del models.held["a"]
        await models.ask(table)
        assert models.dispatcher.limit.capacity == 27  # the lost call keeps its thread

    asyncio.run(scenario())


def test_a_hung_model_that_is_reloaded_gets_all_of_its_permits_back():
    async def scenario():
        models = Models()
        table = guarded(max_in_flight=3, breaker={"failures": 1, "cooldown_ms": 1e9}, timeout_ms=50)
        models.hold("a")
        hung = await asyncio.gather(*(models.ask(table) for _ in range(3)), return_exceptions=True)
        assert set(map(type, hung)) == {TimedOut}
        del models.held["a"]
        models.dispatcher.reloaded("a")
        await models.ask(table)
        await settle()
        models.hold("a")
        await asyncio.gather(*(models.ask(table) for _ in range(3)), return_exceptions=True)
        assert len(models.calls) == 3 + 1 + 3

    asyncio.run(scenario())


def test_all_permits_come_back_though_a_sign_of_the_reload_comes_during_the_first_answer():
    async def scenario():
        models, table = Models(), guarded(max_in_flight=3, timeout_ms=200, max_wait_ms=0)
        models.hold("a")
        await asyncio.gather(*(models.ask(table) for _ in range(3)), return_exceptions=True)
        models.dispatcher.reloaded("a")
        await asyncio.sleep(0.3)  # until the first try
        release, probe = models.hold("a"), asyncio.create_task(models.ask(table))
        await settle()
        models.dispatcher.reloaded("a")
        release.set()
        await probe
        await settle()
        await asyncio.gather(*(models.ask(table) for _ in range(3)))

    asyncio.run(scenario())


async def stall_beside_answers(models, table):
    """Calls by the route `stuck` time out and never end, while those by `well` are answered."""
    for _ in range(12):
        models.hold("a")
        stuck = (models.ask(table, models="stuck") for _ in range(4))
        await asyncio.gather(*stuck, return_exceptions=True)
        del models.held["a"]
        await models.ask(table, models="well")
        await settle()
    return sum(request.parameters.text("models") == "stuck" for _, request in models.requests)


STUCK = {"model": "a", "version": 2, "max_in_flight": 4, "timeout_ms": 1, "max_wait_ms": 0}


def test_the_answers_of_one_version_let_no_more_calls_into_another_that_hangs():
    table = table_of(stuck=STUCK, well={"model": "a", "version": 1})
    assert asyncio.run(stall_beside_answers(Models(), table)) == 4


def test_a_model_that_answers_some_calls_and_keeps_others_leaves_threads_for_the_rest():
    async def scenario():
        models = Models()
        well = {"model": "a", "version": 2, "max_wait_ms": 0}
        table = table_of(stuck=STUCK, well=well, other={"model": "b", "max_wait_ms": 0})
        await stall_beside_answers(models, table)
        models.hold("b")
        others = [asyncio.create_task(models.ask(table, models="other")) for _ in range(2)]
        await settle()
        assert len(models.called("b")) == len(others)

    asyncio.run(scenario())


def test_a_model_that_hangs_again_and_again_is_served_after_each_reload():
    async def scenario():
        models = Models()
        table = guarded(timeout_ms=200, max_wait_ms=0, max_in_flight=99)
        for _ in range(2):
            models.hold("a")
            await asyncio.gather(*(models.ask(table) for _ in range(28)), return_exceptions=True)
            del models.held["a"]
            models.dispatcher.reloaded("a")
            await asyncio.sleep(0.3)  # until the first try
            await models.ask(table)
            await settle()

    asyncio.run(scenario())
