import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.protocol.errors import SetupError
from router_bls.routes.file.load import load
from router_bls.tools.rollout.judge import Arm, Evidence, Judge
from router_bls.tools.rollout.stages import DONE, SHADOW, Stages

BLOCK = """\
# Café: ours
version: 1
default: live
routes:
    # what callers use
    live:   # since spring
        model: a   # pinned
        version: 1
    new: {model: b}  # next
"""
FILES = [
    BLOCK.encode(),
    BLOCK.replace("\n", "\r\n").encode("utf-8-sig"),
    BLOCK.encode("utf-16"),
    BLOCK.replace("live:", "'live' :").rstrip().encode(),
    b'{"version": 1, "routes": {"new": {"model": "b"}, "live": {"model": "a"}}}',
    b"version: 1\nroutes: {live: {model: a}, _live.before: {model: c}, new: {model: b}}",
]
JUDGE = Judge(min_requests=100, max_errors=0.01, max_latency=1.5, min_agreement=0.9)
SOUND = Arm(100, 0, 0.1)


def models_of(data):
    return {route.model for route in load(data).routes["live"].walk() if hasattr(route, "model")}


@given(st.sampled_from(FILES), st.integers(0, 10_000).map(lambda number: number / 100))
def test_every_stage_is_a_valid_file_that_leads_back_to_the_first(data, stage):
    stages, begun = Stages.found_in(data, "live", "new")
    assert begun is None
    assert models_of(stages.at(stage)) == {"a", "b"}
    assert Stages.found_in(stages.at(stage), "live", "new") == (stages, stage)


@pytest.mark.parametrize("data", FILES)
def test_the_last_stage_is_the_candidate_alone_and_can_be_rolled_on(data):
    done = Stages.found_in(data, "live", "new")[0].at(DONE)
    assert models_of(done) == {"b"}
    assert load(done).public == load(data).public
    again, stage = Stages.found_in(done, "live", "new")
    assert (stage, again.at(DONE)) == (DONE, done)
    back, stage = Stages.found_in(done, "live", "_live.before")
    assert stage is None
    assert len(models_of(back.at(SHADOW))) == 2


@pytest.mark.parametrize("stage", [SHADOW, 5, DONE])
def test_comments_stay(stage):
    text = Stages.found_in(BLOCK.encode(), "live", "new")[0].at(stage).decode()
    assert [line.partition("#")[2] for line in text.splitlines() if "#" in line] == [
        line.partition("#")[2] for line in BLOCK.splitlines() if "#" in line
    ]


@pytest.mark.parametrize(
    ("route", "candidate", "cause"),
    [
        ("lvie", "new", "the nearest is 'live'"),
        ("live", "live", "must be another route"),
        ("live", "_live.before", "in a rollout of another candidate"),
    ],
)
def test_a_rollout_that_cannot_be_is_refused(route, candidate, cause):
    midway = Stages.found_in(BLOCK.encode(), "live", "new")[0].at(25)
    with pytest.raises(SetupError, match=cause):
        Stages.found_in(midway, route, candidate)


@pytest.mark.parametrize(
    ("candidate", "agreed", "cause"),
    [
        (SOUND, 90, None),
        (Arm(100, 0, 0.15), 100, None),
        (Arm(98, 2, 0.1), 100, "2.0% of its requests failed, against 0.0%"),
        (Arm(100, 0, 0.2), 100, "it took 200.0 ms on average, against 100.0"),
        (SOUND, 89, "it agreed on 89.0% of rows, under 90.0%"),
        (Arm(9, 1, 9), 0, None),  # too few to say
        (Arm(0, 10), 0, "100.0% of its requests failed, against 0.0%"),  # few, but beyond doubt
    ],
)
def test_what_is_a_breach(candidate, agreed, cause):
    assert JUDGE.breach(Evidence(SOUND, candidate, agreed, 100 - agreed)) == cause


@given(st.integers(0, 10_000), st.integers(0, 10_000), st.floats(0, 100))
def test_a_candidate_like_the_old_route_is_never_in_breach(answered, failed, seconds):
    arm = Arm(answered, failed, seconds)
    assert JUDGE.breach(Evidence(arm, arm, answered, 0)) is None
