import pytest
from hypothesis import given
from hypothesis import strategies as st

from router_bls.tools.compare.verdict import Verdict

NAMES = ("old", "new")
SCORES = st.floats(0, 100)


def test_the_interval_is_students_for_paired_samples():
    # Student's 1908 data on sleep, whose interval is 0.700 to 2.460.
    first = [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0]
    second = [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4]
    verdict = Verdict.of(first, second, NAMES)
    assert verdict.interval == pytest.approx((0.700, 2.460), abs=1e-3)
    assert verdict.words == "new is more accurate"


@pytest.mark.parametrize(
    ("gains", "words"),
    [
        ([9] * 5, "too few pages to tell"),
        ([9, -9] * 4, "too few pages to tell"),
        ([0.1, -0.1] * 4, "they are within 0.5 points of each other"),
        ([-1, -2] * 4, "old is more accurate"),
    ],
)
def test_verdicts(gains, words):
    assert Verdict.of([90] * len(gains), [90 + gain for gain in gains], NAMES).words == words


@given(st.lists(st.tuples(SCORES, SCORES), min_size=1))
def test_the_verdict_does_not_depend_on_which_is_named_first(pairs):
    a, b = zip(*pairs, strict=True)
    assert Verdict.of(a, b, NAMES).words == Verdict.of(b, a, NAMES[::-1]).words
