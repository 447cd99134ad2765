"""Who is loaded and who leaves, and what `serve` leaves out."""

import math
from dataclasses import dataclass, field

import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.demand.cache import PRESENT, Capacity, Entry, ModelCache
from router_bls.demand.control import ModelControl
from router_bls.demand.locks import Locks
from router_bls.demand.manager import Manager
from router_bls.launcher.call_graph import CallGraph
from router_bls.launcher.settings import Ports, Settings
from router_bls.protocol.errors import Unavailable
from router_bls.telemetry.meter import Meter
from router_bls.triton.repository import Repository
from tests.support import toys
from tests.support.servers import wait_for

NOW = 1000


@dataclass
class Activity:
    used: dict = field(default_factory=dict)
    called: set = field(default_factory=set)
    pinned: set = field(default_factory=set)

    def last_used(self, model):
        return self.used.get(model, 0)

    def is_called(self, model):
        return model in self.called

    def is_pinned(self, model):
        return model in self.pinned


def entry(model, state="loaded", ago=100, size=1, **more):
    return Entry(model, model, size, state, NOW - ago, loaded_at=NOW - ago, **more)


def cache_of(*entries):
    return ModelCache({each.model: each for each in entries})


def leaving(cache, count, activity):
    return [each.model for each, _ in cache.to_evict(Capacity(count, math.inf), activity, NOW)]


def test_the_one_that_has_been_idle_longest_leaves():
    cache = cache_of(entry("a"), entry("b"), entry("c"), entry("new", "waiting", 0))
    assert leaving(cache, 3, Activity({"a": 990, "b": 950, "c": 900}, called={"c"})) == ["b"]
    assert leaving(cache, 4, Activity()) == []


@pytest.mark.parametrize(
    ("loaded_ago", "waited", "expected"), [(13, 2, ["a"]), (11, 2, []), (13, 0.5, [])]
)
def test_a_busy_model_leaves_after_its_turn_for_one_that_has_waited(loaded_ago, waited, expected):
    cache = cache_of(entry("a", ago=loaded_ago, load_seconds=3), entry("new", "waiting", waited))
    assert leaving(cache, 1, Activity({"a": NOW - 1})) == expected


def test_of_busy_models_the_one_in_most_demand_stays_though_it_came_first():
    busy = entry("hot", ago=900, load_seconds=3), entry("warm", load_seconds=3)
    cache = cache_of(*busy, entry("new", "waiting", 2))
    assert leaving(cache, 2, Activity({"hot": NOW, "warm": NOW - 2})) == ["warm"]


def test_a_model_in_a_long_call_is_not_taken_for_the_least_used():
    busy = entry("long", load_seconds=3), entry("brief", load_seconds=3)
    cache = cache_of(*busy, entry("new", "waiting", 2))
    assert leaving(cache, 2, Activity({"long": NOW - 20, "brief": NOW - 1}, {"long"})) == ["brief"]


@pytest.mark.parametrize(("closing_for", "expected"), [(1, ["slow"]), (9, ["b"])])
def test_a_model_whose_calls_do_not_end_is_passed_over(closing_for, expected):
    cache = cache_of(entry("slow", "closing", closing_for), entry("b"), entry("new", "waiting", 9))
    assert leaving(cache, 2, Activity(called={"slow"})) == expected


def test_small_models_do_not_overtake_a_large_one():
    cache = cache_of(
        entry("a", size=5), entry("large", "waiting", 2, 8), entry("small", "waiting", 1)
    )
    assert cache.to_load(Capacity(9, 10), 0) == []
    assert [each.model for each in cache.to_load(Capacity(9, 14), 0)] == ["large", "small"]
    budget = Capacity(9, 14, is_budgeted=True)
    [first] = cache.to_load(budget, 0)  # since none has been measured
    first.become("loading", 0)
    assert [len(cache.to_load(budget, now)) for now in (1, 6)] == [0, 1]


def test_retries_slow_down():
    pauses = [entry("a", "failed", 0, failures=n).retry_at - NOW for n in (1, 2, 3, 6, 9999)]
    assert pauses == [2, 4, 8, 60, 60]


def test_none_leaves_for_the_room_that_a_retry_has_taken_for_a_moment():
    for loading_for, expected in ((1, []), (9, ["a"])):
        retry = entry("bad", "loading", loading_for, failures=1)
        assert (
            leaving(cache_of(entry("a"), retry, entry("new", "waiting", 0)), 2, Activity())
            == expected
        )


def test_a_model_that_could_not_be_unloaded_keeps_its_room_and_leaves_later(tmp_path):
    loaded, most, refusals = set(), [], [Unavailable("no answer")]

    class Control(ModelControl):
        def is_ready(self, model):
            return model in loaded

        def load(self, model):
            loaded.add(model)
            most.append(len(loaded))

        def unload(self, model):
            if refusals:
                raise refusals.pop()
            loaded.remove(model)

    (locks := Locks(tmp_path / "locks")).create()
    manager = Manager(
        locks, Control(Repository(tmp_path), 0), Capacity(1, math.inf), Meter(), print
    )
    for model in "ab":
        wait_for(lambda model=model: manager.step({model: model}).get(model))
        wait_for(manager.has_news.is_set)
        manager.has_news.clear()
    assert (loaded, most, refusals) == ({"b"}, [1, 1], [])


ENTRIES = st.lists(
    st.tuples(st.sampled_from([*PRESENT, "waiting"]), st.integers(0, 20), st.integers(1, 5))
).map(lambda each: [entry(str(number), *rest) for number, rest in enumerate(each)])
NAMES = st.sets(st.integers(0, 9).map(str))


@given(ENTRIES, st.integers(1, 8), st.integers(5, 20), NAMES, NAMES)
def test_loads_fit_and_only_what_may_leave_is_chosen(entries, count, size, called, pinned):
    cache, room = cache_of(*entries), Capacity(count, size)
    if starting := cache.to_load(room, 0):
        assert room.holds([*cache.having(*PRESENT), *starting])
        assert starting == cache.having("waiting")[: len(starting)]
    chosen = [each for each, _ in cache.to_evict(room, Activity({}, called, pinned), NOW)]
    assert len({each.model for each in chosen}) == len(chosen)
    assert all(each.state in ("loaded", "closing") and each.model not in pinned for each in chosen)
    if room.holds(entries):
        assert not chosen


def ensemble(folder, name, *steps):
    (folder / name).mkdir()
    written = "".join(f'step {{ model_name: "{step}" }}' for step in steps)
    (folder / name / "config.pbtxt").write_text(f"ensemble_scheduling {{ {written} }}")


def test_serve_leaves_out_only_what_nothing_else_counts_on(tmp_path):
    for name in ("t_a", "t_named", "t_step", "own", "shared", "other"):
        toys.add_toy(tmp_path, name)
    ensemble(tmp_path, "t_piped", "own", "shared")
    ensemble(tmp_path, "front", "router", "shared", "t_step")
    routes = {"t_*": "{model: t_*, load: on_demand}", "named": "{model: t_named}"}
    toys.add_router(tmp_path, "router", toys.routes(**routes))
    assert CallGraph(Repository(tmp_path), None).on_demand() == {"t_a", "t_piped", "own"}

    flags = Settings(Repository(tmp_path), Ports(1, 2, 3), tmp_path).flags()
    assert {"--load-model=other", "--strict-readiness=false"} <= set(flags)
    flags = Settings(Repository(tmp_path), Ports(1, 2, 3), tmp_path, preloads=True).flags()
    assert "--load-model=*" in flags
    assert "--strict-readiness=false" not in flags
