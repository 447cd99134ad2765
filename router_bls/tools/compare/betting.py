"""A test that a mean share is above a target, which holds for any distribution and sample size.

A gambler starts with 1. On each share in turn they stake a fixed part of what they have, and get
back the stake times share / target. If the true mean is at most the target, the game is fair at
best, so by Markov's inequality they end with 1 / p or more with a chance of at most p. The same
holds for a weighted mean of gamblers with different stakes.
"""

import math

import numpy as np

from router_bls.protocol.tensors import Array

_STAKES = np.array([1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02])
# To stake everything is best on few samples, where evidence is dearest.
_WEIGHTS = np.array([0.4, *[0.6 / (len(_STAKES) - 1)] * (len(_STAKES) - 1)])
_MOST_NEEDED = 10**7


def is_shown(shares: Array, target: float, confidence: float) -> bool:
    """Whether independent shares, each from 0 to 1, show that their true mean is above `target`."""
    return _wins(_log_wealth(shares, target), confidence)


def lower_bound(shares: Array, confidence: float) -> float:
    """The highest target that is shown, to within a millionth."""
    low, high = 0.0, 1.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if is_shown(shares, middle, confidence) else (low, middle)
    return low


def needed(shares: Array, target: float, confidence: float) -> int | None:
    """How many shares like these would show the target. None, if no likely number would."""
    growth, count = _log_wealth(shares, target) / len(shares), 1
    while not _wins(count * growth, confidence):
        if (count := math.ceil(count * 1.01)) > _MOST_NEEDED:
            return None
    return count


def _log_wealth(shares: Array, target: float) -> Array:
    """For each stake."""
    values, counts = np.unique(shares, return_counts=True)
    with np.errstate(divide="ignore"):
        factors = np.log1p(np.outer(_STAKES, values / target - 1))
    return np.asarray((factors * counts).sum(axis=1))


def _wins(log_wealth: Array, confidence: float) -> bool:
    return bool(np.logaddexp.reduce(log_wealth + np.log(_WEIGHTS)) >= -math.log1p(-confidence))
