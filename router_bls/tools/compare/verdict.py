"""Which of two routes is more accurate and which is faster, from the same samples."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from statistics import NormalDist, mean, variance
from typing import NamedTuple

FEWEST = 6
_MOST = 10**9
_NEGLIGIBLE = 0.5  # points of F1, or of accuracy
_NEGLIGIBLE_TIME = math.log(1.1)


class Verdict(NamedTuple):
    difference: float
    """B's mean less A's."""
    interval: tuple[float, float] | None
    """95%, from Student's t on the samples' differences."""
    words: str
    better: int | None = None
    """The side, if one is."""
    needed: int | None = None
    """If it is still open: about how many samples like these would settle it."""

    @classmethod
    def of(
        cls,
        a: Sequence[float],
        b: Sequence[float],
        names: Sequence[str],
        unit: str = "pages",
        step: float = 0,
    ) -> "Verdict":
        """Of accuracy. `step` is how far one row moves a sample's score, if it moves in steps."""
        gap = _Gap.of([second - first for first, second in zip(a, b, strict=True)], step)
        if gap.better is not None:
            return cls(*gap[:2], f"{names[gap.better]} is more accurate", gap.better)
        if gap.is_within(_NEGLIGIBLE):
            return cls(*gap[:2], f"they are within {_NEGLIGIBLE} points of each other")
        return cls(*gap[:2], f"too few {unit} to tell", needed=gap.needed(_NEGLIGIBLE))

    @classmethod
    def of_speed(cls, a: Sequence[float], b: Sequence[float], names: Sequence[str]) -> "Verdict":
        """From seconds. The difference is in the logarithm of speed."""
        gap = _Gap.of([math.log(first / second) for first, second in zip(a, b, strict=True)])
        if gap.is_within(_NEGLIGIBLE_TIME):
            return cls(*gap[:2], "they are within 10% of each other in speed")
        if gap.better is not None:
            words = f"{names[gap.better]} is {math.exp(abs(gap.mean)):.2f} times as fast"
            return cls(*gap[:2], words, gap.better)
        words = "too few timings to tell which is faster"
        return cls(*gap[:2], words, needed=gap.needed(_NEGLIGIBLE_TIME))


class _Gap(NamedTuple):
    mean: float
    interval: tuple[float, float] | None
    samples: int
    variance: float = 0
    step: float = 0

    @classmethod
    def of(cls, gaps: Sequence[float], step: float = 0) -> "_Gap":
        if (count := len(gaps)) < FEWEST:
            return cls(mean(gaps), None, count)
        gap = cls(mean(gaps), None, count, variance(gaps), step)
        reach = gap._reach(count)
        return gap._replace(interval=(gap.mean - reach, gap.mean + reach))

    def _reach(self, count: int) -> float:
        """Half the interval's width, from so many samples like these."""
        # Right-or-wrong scores often tie on every sample, which is no proof that they always will.
        # So the spread is taken as if each route had won one more row.
        spread = self.variance + 2 * self.step**2 / count
        return _t_quantile(count - 1) * math.sqrt(spread / count)

    @property
    def better(self) -> int | None:
        if self.interval and (self.interval[0] > 0 or self.interval[1] < 0):
            return int(self.mean > 0)
        return None

    def is_within(self, margin: float) -> bool:
        return self.interval is not None and max(map(abs, self.interval)) <= margin

    def needed(self, margin: float) -> int:
        """Until the interval leaves out zero or fits in the margin, whichever comes first."""
        if not self.interval:
            return FEWEST
        room = max(abs(self.mean), margin - abs(self.mean))
        counts = range(self.samples + 1, _MOST)
        return counts.start + bisect_left(counts, True, key=lambda n: self._reach(n) < room)


def _t_quantile(freedom: int) -> float:
    """By the Cornish-Fisher series, which is within 0.1% from 5 degrees of freedom up."""
    z = NormalDist().inv_cdf(0.975)
    terms = (
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
    )
    return z + sum(term / freedom**power for power, term in enumerate(terms, 1))
