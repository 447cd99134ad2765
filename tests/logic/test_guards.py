import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.protocol.errors import BadInput, BreakerOpen, Busy, Late, RouterError, TimedOut
from router_bls.routes.guards.breaker import Breaker, BreakerSettings, State
from router_bls.routes.guards.concurrency import Gate
from tests.support.memory import Models, settle, table_of


def guarded(**settings):
    return table_of(r={"model": "a", **settings}, other={"model": "b"})


def test_a_breaker_opens_probes_and_recovers():
    now = [0.0]
    breaker = Breaker(BreakerSettings(failures=2, cooldown_ms=1000), lambda: now[0])
    for healthy in (False, True, False, None):
        breaker.finish("x", healthy=healthy)
    assert breaker.state is State.CLOSED
    breaker.finish("x", healthy=False)
    for healthy, then in [(False, State.OPEN), (True, State.CLOSED)]:
        assert breaker.refuses("probe")
        now[0] += 1
        assert not breaker.refuses("probe")
        breaker.start("probe")
        assert breaker.refuses("another")
        assert not breaker.refuses("probe")
        breaker.finish("a straggler", healthy=not healthy)
        breaker.finish("probe", healthy=healthy)
        assert breaker.state is then


def test_a_probe_that_shows_nothing_passes_to_the_next_request():
    now = [0.0]
    breaker = Breaker(BreakerSettings(failures=1), lambda: now[0])
    breaker.finish("x", healthy=False)
    now[0] += 5
    breaker.start("probe")
    breaker.finish("probe", healthy=None)
    assert not breaker.refuses("next")


def test_an_open_breaker_spares_the_model():
    models, table = Models(), guarded(breaker={"failures": 2})
    models.fail("a")
    for expected in (RouterError, RouterError, BreakerOpen):
        with pytest.raises(RouterError) as caught:
            models.who(table)
        assert caught.type is expected
    assert len(models.calls) == 2


@pytest.mark.parametrize("error", [BadInput("no"), RouterError("X is out of range")])
def test_bad_input_never_trips_a_breaker(error):
    models, table = Models(), guarded(breaker={"failures": 1}, bad_input="out of range")
    models.failing["a"] = error
    for _ in range(3):
        with pytest.raises(BadInput):
            models.who(table)


def test_short_deadlines_never_trip_a_breaker():
    async def scenario():
        models, table = Models(), guarded(breaker={"failures": 1})
        release = models.hold("a")
        for _ in range(3):
            with pytest.raises(Late):
                await models.ask(table, seconds=0.005)
        release.set()
        await models.ask(table)

    asyncio.run(scenario())


def test_a_hasty_route_trips_only_its_own_breaker():
    async def scenario():
        models = Models()
        hasty = {"model": "a", "timeout_ms": 1, "breaker": {"failures": 1}}
        table, release = table_of(hasty=hasty, calm={"model": "a"}), models.hold("a")
        for expected in (TimedOut, BreakerOpen):
            with pytest.raises(expected):
                await models.ask(table)
        release.set()
        await models.ask(table, models="calm")

    asyncio.run(scenario())


def test_a_place_is_freed_when_the_call_ends_not_when_its_waiter_gives_up():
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


def test_stuck_keys_leave_places_for_others():
    async def scenario():
        gate = Gate(28)
        held = [sum([await gate.enter(key, 0) for _ in range(50)]) for key in "abc"]
        assert held == [19, 6, 2]
        assert await gate.enter("d", 0)

    asyncio.run(scenario())


@given(st.lists(st.tuples(st.sampled_from(["enter", "leave", "cancel"]), st.sampled_from("ab"))))
def test_a_gate_keeps_its_limits_and_loses_no_place(steps):
    async def scenario():
        gate, inside, visits = Gate(4), [], []

        async def visit(key, done):
            await gate.enter(key, 60, limit=2)
            inside.append(key)
            try:
                assert inside.count(key) <= 2
                await done.wait()
            finally:
                inside.remove(key)
                gate.leave(key)

        for action, key in steps:
            if action == "enter":
                done = asyncio.Event()
                visits.append((asyncio.create_task(visit(key, done)), done))
            elif open_visits := [each for each in visits if not each[0].done()]:
                task, done = open_visits[0 if key == "a" else -1]
                done.set() if action == "leave" else task.cancel()
            await asyncio.sleep(0)
        for _, done in visits:
            done.set()
        ends = await asyncio.gather(*(task for task, _ in visits), return_exceptions=True)
        assert not any(isinstance(end, Exception) for end in ends)
        assert [await gate.enter(key, 0) for key in "wxyz!"] == [True] * 4 + [False]

    asyncio.run(scenario())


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
