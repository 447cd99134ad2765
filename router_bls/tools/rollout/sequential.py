"""Tests that may be looked at again and again, as the evidence comes in.

Each is Wald's sequential probability ratio test between a sound candidate and an unsound one, with
the operator's limit half way between them. The old route's rate of errors is unknown too, so it is
fitted under each hypothesis: that is the generalised test of Li, Liu and Ying. Each function gives
the log of the likelihood ratio. The higher it is, the more the evidence says unsound.
"""

import math
from typing import NamedTuple

import numpy as np

from router_bls.protocol.tensors import Array

UNSOUND = math.log(10_000)
"""At or above this, a test fails. It is high, since a rollout has many tests."""
SOUND = -math.log(10)
"""At or below this, it passes. An unsound one gets there once in 10, and must at every step."""

_LEAST_GAP = 0.002  # no amount of traffic would show that an excess of errors is exactly zero
_ODDS = 1.5
_EDGE = 1e-9
_GRID = np.concatenate([np.geomspace(_EDGE, 0.01, 400), np.linspace(0.01, 1 - _EDGE, 2000)])


class Count(NamedTuple):
    """Requests. One can be divided between the two, as its rows are."""

    good: float = 0
    bad: float = 0

    @property
    def total(self) -> float:
        return self.good + self.bad

    @property
    def bad_share(self) -> float:
        return self.bad / self.total if self.total else 0


class Sample(NamedTuple):
    size: float = 0
    mean: float = 0
    variance: float = 0


def excess_of_errors(candidate: Count, before: Count, allowed: float) -> float:
    """No more errors than the old route, against twice the allowed excess or more."""
    gap = min(max(2 * allowed, _LEAST_GAP), (1 + allowed) / 2)
    excess = candidate.bad_share - before.bad_share
    apart = _log_likelihood(candidate, candidate.bad_share) + _log_likelihood(
        before, before.bad_share
    )
    sound = apart if excess <= 0 else _best_fit(candidate, before, 0)
    unsound = apart if excess >= gap else _best_fit(candidate, before, gap)
    return float(unsound - sound)


def disagreement(requests: Count, allowed: float) -> float:
    """Odds of differing that are two thirds of those allowed, against one and a half times them.

    A request's share of differing rows is from 0 to 1, so it varies no more than a coin does.
    """
    if allowed <= 0:
        return math.inf if requests.bad else -math.inf
    odds = allowed / (1 - allowed)
    sound, unsound = (each / (1 + each) for each in (odds / _ODDS, odds * _ODDS))
    return float(_log_likelihood(requests, unsound) - _log_likelihood(requests, sound))


def excess_of_time(candidate: Sample, before: Sample, allowed: float) -> float:
    """The same for two means, which are taken to be normal. `allowed` is their difference."""
    variance = candidate.variance / candidate.size + before.variance / before.size
    gap = 2 * max(abs(allowed), before.mean / 10)
    return gap * (candidate.mean - before.mean - allowed) / variance


def _best_fit(candidate: Count, before: Count, excess: float) -> float:
    rates = _GRID * (1 - excess)
    fits = _log_likelihood(candidate, rates + excess) + _log_likelihood(before, rates)
    return float(fits.max())


def _log_likelihood(count: Count, bad_share: float | Array) -> Array:
    share = np.clip(bad_share, _EDGE, 1 - _EDGE)
    return np.asarray(count.bad * np.log(share) + count.good * np.log1p(-share))
