"""When `execute` stops waiting for the requests that it has handed to the event loop."""

import asyncio

from router_bls.backend.batch import Batches


def with_batches(scenario, *, may_wait=True):
    async def run():
        await scenario(Batches(asyncio.get_running_loop(), may_wait=may_wait))

    asyncio.run(run())


async def ended(batches):
    return await asyncio.to_thread(batches.ended.get, timeout=30)


def test_it_waits_until_the_last_of_its_requests_is_answered():
    async def scenario(batches):
        batches.begin(batch := [None, None], 2)
        batches.count_answer()
        assert batches.is_open(batch)
        assert batches.ended.empty()
        batches.count_answer()
        assert batches.ended.get_nowait() is batch
        assert not batches.is_open(batch)

    with_batches(scenario)


def test_a_slow_request_is_left_to_its_task_and_the_next_is_not_waited_for(monkeypatch):
    async def scenario(batches):
        batches.begin(slow := [None], 1)
        assert batches.is_open(slow)
        assert await ended(batches) is slow
        assert not batches.is_open(slow)
        batches.begin(later := [None], 2)
        assert not batches.is_open(later)
        assert await ended(batches) is later

    monkeypatch.setattr("router_bls.backend.batch._SHORTEST_PAUSE_SECONDS", 3600)
    with_batches(scenario)


def test_a_model_that_may_not_wait_never_does():
    async def scenario(batches):
        batches.begin(batch := [None], 1)
        assert not batches.is_open(batch)
        assert await ended(batches) is batch

    with_batches(scenario, may_wait=False)
