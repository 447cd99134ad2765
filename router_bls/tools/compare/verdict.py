"""Which of two routes is more accurate, from their scores on the same pages."""

import math
from collections.abc import Sequence
from statistics import NormalDist, mean, stdev
from typing import NamedTuple

_FEWEST_PAGES = 6
_NEGLIGIBLE = 0.5  # points of F1
TOO_FEW = "too few pages to tell"


class Verdict(NamedTuple):
    difference: float
    """B's mean less A's."""
    interval: tuple[float, float] | None
    """95%, from Student's t on the pages' differences."""
    words: str

    @classmethod
    def of(cls, a: Sequence[float], b: Sequence[float], names: Sequence[str]) -> "Verdict":
        gaps = [second - first for first, second in zip(a, b, strict=True)]
        if len(gaps) < _FEWEST_PAGES:
            return cls(mean(gaps), None, TOO_FEW)
        reach = _t_quantile(len(gaps) - 1) * stdev(gaps) / math.sqrt(len(gaps))
        low, high = mean(gaps) - reach, mean(gaps) + reach
        if low > 0 or high < 0:
            words = f"{names[low > 0]} is more accurate"
        elif max(-low, high) <= _NEGLIGIBLE:
            words = f"they are within {_NEGLIGIBLE} points of each other"
        else:
            words = TOO_FEW
        return cls(mean(gaps), (low, high), words)


def _t_quantile(freedom: int) -> float:
    """By the Cornish-Fisher series, which is within 0.1% from 5 degrees of freedom up."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
