import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.calls.concurrency import ConcurrencyLimit
from router_bls.calls.guards.breaker import Breaker, State
from router_bls.calls.model_info import ModelInfo
from router_bls.calls.turns import Claim
from router_bls.protocol.errors import (
    BadInput,
    BreakerOpen,
    Busy,
    Late,
    RouterError,
    TimedOut,
    Unavailable,
)
from router_bls.protocol.target import BreakerSettings
from tests.support.memory import Models, settle, table_of


def guarded(**settings):
    return table_of(r={"model": "a", **settings}, other={"model": "b"})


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
