"""Whether a stage has passed, from what the metrics gained during it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from router_bls.client.scrape import Metrics

_SLACK_SECONDS = 0.005  # a ratio of two tiny latencies is mostly noise
_SURELY = 3  # standard deviations


class Arm(NamedTuple):
    answered: float = 0
    failed: float = 0
    mean_seconds: float | None = None

    @classmethod
    def of(cls, gained: Metrics, split: str, arm: str) -> "Arm":
        endings = dict(gained.by("status", "arm_requests_total", split=split, arm=arm))
        if arm == "shadow":
            endings.pop("busy", 0)  # the router dropped it, which is no fault of the candidate's
        answered = endings.pop("ok", 0)
        return cls(
            answered, sum(endings.values()), gained.mean("arm_seconds", split=split, arm=arm)
        )

    @property
    def requests(self) -> float:
        return self.answered + self.failed

    @property
    def error_rate(self) -> float:
        return self.failed / max(1, self.requests)

    def error_bounds(self) -> tuple[float, float]:
        """Wilson's interval."""
        spread = _SURELY * math.sqrt(self.error_rate * self.answered + _SURELY**2 / 4)
        centre, total = self.failed + _SURELY**2 / 2, self.requests + _SURELY**2
        return (centre - spread) / total, (centre + spread) / total


@dataclass(frozen=True)
class Evidence:
    before: Arm
    candidate: Arm
    agreed: float
    differed: float

    @property
    def agreement(self) -> float | None:
        rows = self.agreed + self.differed
        return self.agreed / rows if rows else None

    def __str__(self) -> str:
        def told(arm: Arm) -> str:
            took = "" if arm.mean_seconds is None else f", {1000 * arm.mean_seconds:.1f} ms"
            return f"{arm.requests:.0f} requests, {arm.error_rate:.1%} errors{took}"

        agreement = "" if self.agreement is None else f"; {self.agreement:.1%} of rows agree"
        return f"candidate {told(self.candidate)}; before {told(self.before)}{agreement}"


@dataclass(frozen=True)
class Judge:
    min_requests: int
    max_errors: float
    """How far above the old route's rate the candidate's may be."""
    max_latency: float
    min_agreement: float

    def has_enough(self, evidence: Evidence, *, needs_before: bool) -> bool:
        arms = [evidence.candidate, evidence.before] if needs_before else [evidence.candidate]
        return all(arm.requests >= self.min_requests for arm in arms)

    def breach(self, evidence: Evidence) -> str | None:
        """Short of the minimum sample, only errors beyond all doubt count."""
        ours, theirs = evidence.candidate, evidence.before
        errors = f"{ours.error_rate:.1%} of its requests failed, against {theirs.error_rate:.1%}"
        if theirs.requests and ours.error_bounds()[0] > theirs.error_bounds()[1] + self.max_errors:
            return errors
        if not self.has_enough(evidence, needs_before=theirs.requests > 0):
            return None
        if ours.error_rate > theirs.error_rate + self.max_errors:
            return errors
        if evidence.agreement is not None and evidence.agreement < self.min_agreement:
            return f"it agreed on {evidence.agreement:.1%} of rows, under {self.min_agreement:.1%}"
        slow, usual = ours.mean_seconds, theirs.mean_seconds
        if slow and usual and slow > self.max_latency * usual + _SLACK_SECONDS:
            return f"it took {1000 * slow:.1f} ms on average, against {1000 * usual:.1f}"
        return None
