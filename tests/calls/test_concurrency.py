"""Permits: how many calls are in flight, and whose."""

import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.calls.concurrency import ConcurrencyLimit
from router_bls.calls.model_info import ModelInfo
from router_bls.calls.turns import Claim
from router_bls.protocol.errors import (
    Busy,
    TimedOut,
)
from tests.support.memory import Models, guarded, settle


def test_a_permit_is_freed_when_the_call_ends_not_when_its_waiter_gives_up():
    async def scenario():
        models = Models()
        table, release = guarded(max_in_flight=1, max_wait_ms=5, timeout_ms=20), models.hold("a")
        for expected in (TimedOut, Busy):
            with pytest.raises(expected):
                await models.ask(table)
        assert len(models.calls) == 1
        await models.ask(table, models="other")
        release.set()
        await settle()
        await models.ask(table)

    asyncio.run(scenario())


def claim(models, max_in_flight=99, **more):
    return Claim(frozenset(models), max_in_flight, **more)


def taken(limit, wanted, tries=99):
    return [permit for _ in range(tries) if (permit := limit.try_acquire(wanted))]


@pytest.mark.parametrize(
    ("most", "others", "expected"), [(99, 0, 24), (99, 1, 24), (4, 3, 24), (99, 3, 18)]
)
def test_a_busy_model_has_most_permits_unless_another_needs_more_than_a_few(
    monkeypatch, most, others, expected
):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("router_bls.calls.concurrency.time", clock)
    limit = ConcurrencyLimit(28)
    first, *rest = taken(limit, claim("a"))
    clock.monotonic = lambda: 2
    first.release(answered=True)
    for permit in taken(limit, claim("b", most), others):
        permit.release(answered=True)
    assert len(rest) + len(taken(limit, claim("a"))) == expected


def test_the_answers_of_others_give_a_stuck_model_no_more_permits(monkeypatch):
    monkeypatch.setattr("router_bls.calls.concurrency._ALONE_SECONDS", 0)
    limit = ConcurrencyLimit(28)
    assert len(taken(limit, claim("a"))) == 18
    limit.try_acquire(claim("b")).release(answered=True)
    assert not limit.try_acquire(claim("a"))


def test_stuck_models_leave_permits_for_others():
    limit = ConcurrencyLimit(28)
    assert [len(taken(limit, claim(model))) for model in "abc"] == [18, 6, 2]
    assert limit.try_acquire(claim("d"))


@given(st.lists(st.sets(st.sampled_from("abcdef")), min_size=1, max_size=40))
def test_naming_a_stuck_model_in_many_combinations_shuts_nobody_out(others):
    limit = ConcurrencyLimit(128)
    stuck = sum(len(taken(limit, claim({"stuck", *each}))) for each in others)
    assert stuck <= 85 + 6
    for model in "abcdef":
        limit.try_acquire(claim(model)).release(answered=True)
    assert len(taken(limit, claim("a"))) >= 2 * (128 - stuck) // 3
    assert not limit.try_acquire(claim({"stuck", "new"}))


def test_a_heavy_claim_fits_whatever_capacity_is_left():
    limit = ConcurrencyLimit(28)
    for permit in taken(limit, claim("a")):
        permit.write_off()
    assert limit.capacity == 10
    assert limit.try_acquire(claim("a", weight=12))
    assert limit.try_acquire(claim("b"))


@given(
    st.lists(
        st.tuples(st.sampled_from(["enter", "leave", "cancel", "write off"]), st.sampled_from("ab"))
    )
)
def test_a_limit_holds_and_loses_no_permit(steps):
    async def scenario():
        limit, inside, visits = ConcurrencyLimit(4), {}, []

        async def visit(model, done):
            permit = await limit.acquire(claim(model, 2), 60)
            inside[permit] = model
            try:
                assert sum(m == model and not p.is_written_off for p, m in inside.items()) <= 2
                assert len(inside) <= 4
                await done.wait()
            finally:
                del inside[permit]
                permit.release()

        for action, model in steps:
            if action == "enter":
                done = asyncio.Event()
                visits.append((asyncio.create_task(visit(model, done)), done))
            elif action == "write off" and inside:
                next(iter(inside)).write_off()
            elif open_visits := [each for each in visits if not each[0].done()]:
                task, done = open_visits[0 if model == "a" else -1]
                done.set() if action == "leave" else task.cancel()
            await asyncio.sleep(0)
        for _, done in visits:
            done.set()
        ends = await asyncio.gather(*(task for task, _ in visits), return_exceptions=True)
        assert not any(isinstance(end, Exception) for end in ends)
        assert [bool(limit.try_acquire(claim(model))) for model in "wxyz!"] == [True] * 4 + [False]

    asyncio.run(scenario())


def test_calls_whose_callers_have_gone_are_never_sent():
    async def scenario():
        models = Models(instances=1, rows_an_execution=0)
        table, release = guarded(), models.hold("a")
        callers = [asyncio.create_task(models.ask(table)) for _ in range(100)]
        await settle()
        for caller in callers:
            caller.cancel()
        await settle()
        release.set()
        await models.ask(table)
        assert len(models.calls) == 4 + 1
        assert models.count("requests_total", status="cancelled") == 100

    asyncio.run(scenario())


@pytest.mark.parametrize(
    ("batch", "instances", "rows", "expected"),
    [
        (0, 1, 1, 4),
        (0, 12, 1, 24),
        (64, 1, 1, 128),
        (4, 1, 1, 16),
        (64, 1, 32, 8),
        (64, 1, 64, 4),
        (None, 1, 9, 16),
    ],
)
def test_enough_calls_are_in_flight_to_fill_a_few_executions(batch, instances, rows, expected):
    assert ModelInfo(instances=instances, rows_an_execution=batch).max_in_flight(rows) == expected


def test_a_long_request_takes_turns_with_a_short_one():
    async def scenario():
        models = Models(max_rows=1)
        release = models.hold("a")
        long = asyncio.create_task(models.ask(guarded(), *range(20)))
        await settle()
        short = asyncio.create_task(models.ask(guarded(), 7))
        await settle()
        release.set()
        await asyncio.gather(long, short)
        return models.called("a")

    assert asyncio.run(scenario())[:5] == [[0], [1], [2], [0], [3]]
