"""Tests that a mean share is above a target, which hold for any distribution and sample size."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from router_bls.protocol.tensors import Array

_STAKES = np.array([1, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05, 0.02])
# To stake everything is best on few samples, where evidence is dearest.
_WEIGHTS = np.array([0.4, *[0.6 / (len(_STAKES) - 1)] * (len(_STAKES) - 1)])
_MOST_NEEDED = 10**6


@dataclass(frozen=True)
class Shares:
    values: Array
    """For each independent sample, the share of its rows that are marked."""
    are_rows: bool
    """Each sample is one row."""

    @classmethod
    def of(cls, marks: Sequence[Array], *, independent_rows: bool = False) -> "Shares":
        """From each file's marks. A file with no rows is no sample."""
        if independent_rows or all(len(each) <= 1 for each in marks):
            return cls(np.concatenate([np.zeros(0), *marks]), True)
        return cls(np.array([each.mean() for each in marks if len(each)]), False)

    def __len__(self) -> int:
        return len(self.values)

    def show(self, target: float, confidence: float, count: int | None = None) -> bool:
        """That the true mean is above `target`. With a `count`: if so many like these would."""
        test = _binomial if self.are_rows else _betting
        return test(self.values, target, count or len(self)) <= math.log1p(-confidence)

    def lower_bound(self, confidence: float) -> float:
        """The highest target that they show, to within 0.0001."""
        low, high = 0.0, 1.0
        for _ in range(14):
            middle = (low + high) / 2
            low, high = (middle, high) if self.show(middle, confidence) else (low, middle)
        return low

    def needed(self, target: float, confidence: float) -> int | None:
        """About how many like these would show the target. None, if no likely number would."""
        count = len(self)
        while count < _MOST_NEEDED and self.values.mean() > target:
            if self.show(target, confidence, count := math.ceil(count * 1.01)):
                return count
        return None


def _binomial(values: Array, target: float, count: int) -> float:
    """The logarithm of the chance of so few misses, if the true mean were the target."""
    misses = np.arange(math.ceil(np.count_nonzero(values == 0) * count / len(values)) + 1)
    ways = np.cumsum(np.log(np.append(1, (count - misses[:-1]) / misses[1:])))
    chances = ways + misses * math.log1p(-target) + (count - misses) * math.log(target)
    return float(np.logaddexp.reduce(chances))


def _betting(values: Array, target: float, count: int) -> float:
    """The logarithm of a p-value for any values from 0 to 1.

    A gambler starts with 1. On each value in turn they stake a fixed part of what they have, and
    get back the stake times value / target. If the true mean is at most the target, the game is
    fair at best, so by Markov's inequality they end with 1 / p or more with a chance of at most p.
    The same holds for a weighted mean of gamblers with different stakes.
    """
    distinct, times = np.unique(values, return_counts=True)
    with np.errstate(divide="ignore"):
        gains = np.log1p(np.outer(_STAKES, distinct / target - 1))
    wealth = (gains * times).sum(axis=1) * count / len(values)
    return -float(np.logaddexp.reduce(wealth + np.log(_WEIGHTS)))
