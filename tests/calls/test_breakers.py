"""What counts as a model's failure, and what an open breaker refuses."""

import asyncio
from types import SimpleNamespace

import pytest

from router_bls.calls.guards.breaker import Breaker, State
from router_bls.protocol.errors import (
    BadInput,
    BreakerOpen,
    Late,
    RouterError,
    TimedOut,
)
from router_bls.protocol.target import BreakerSettings
from tests.support.memory import Models, guarded, table_of


@pytest.fixture
def now(monkeypatch):
    now = [0.0]
    clock = SimpleNamespace(monotonic=lambda: now[0])
    monkeypatch.setattr("router_bls.calls.guards.breaker.time", clock)
    return now


def test_a_breaker_opens_probes_and_recovers(now):
    breaker = Breaker(BreakerSettings(failures=2, cooldown_ms=1000))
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


def test_a_probe_that_shows_nothing_passes_to_the_next_request(now):
    breaker = Breaker(BreakerSettings(failures=1))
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


def test_by_default_a_breaker_refuses_only_those_with_somewhere_else_to_go():
    models = Models()
    table = table_of(alone={"model": "a"}, steady={"fallback": ["alone", {"model": "b"}]})
    models.fail("a")
    for _ in range(9):
        with pytest.raises(RouterError, match="broken"):
            models.who(table)
    assert models.who(table, models="steady") == ["b"]
    assert len(models.called("a")) == 9
    models.failing.clear()
    assert models.who(table) == models.who(table, models="steady") == ["a"]


@pytest.mark.parametrize("merge", [False, "always"])
def test_calls_that_wait_go_elsewhere_once_the_breaker_opens(merge):
    async def scenario():
        models = Models(max_rows=1)
        hung = {"model": "a", "max_in_flight": 1, "timeout_ms": 20, "breaker": {"failures": 1}}
        table = table_of(r={"fallback": [{**hung, "merge": merge}, {"model": "b"}]})
        models.hold("a")
        answered = await asyncio.gather(*(models.ask(table, 1) for _ in range(3)))
        statuses = [[call["status"] for call in report["calls"]] for _, report in answered]
        assert statuses == [["timeout", "ok"], *[["breaker_open", "ok"]] * 2]

    asyncio.run(scenario())


def test_a_fault_in_the_router_is_counted_as_failed_and_not_as_cancelled():
    models = Models()
    models.failing["a"] = KeyError("a bug")
    with pytest.raises(KeyError):
        models.who(table_of(r={"split": {"a": 1}}, a={"model": "a"}))
    counts = models.services.meter.drain()
    ended = {dict(labels).get("status", dict(labels).get("cause")) for _, labels in counts}
    assert ended - {None} == {"failed"}
