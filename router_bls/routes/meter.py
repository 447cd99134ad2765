"""Counts of what the router does. Labels come from the routes file, never from a caller."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import RouterError
from router_bls.routes.job import Job

Labels = tuple[tuple[str, str], ...]
Series = tuple[str, Labels]

COUNTERS = {
    "requests_total": "Requests that chose a route, by how they ended",
    "calls_total": "Calls to a model, made or refused",
    "rows_total": "Rows that a model answered",
    "errors_total": "Calls that gave no answer, by cause",
    "call_seconds_bucket": "Answered calls that took at most `le` seconds, waiting included",
    "call_seconds_sum": "Seconds that answered calls took",
    "call_seconds_count": "Answered calls",
    "escalated_rows_total": "Rows that a cascade passed on because this model was unsure",
    "shadow_rows_total": "Sampled rows, by whether the candidate agreed",
    "arm_requests_total": "Requests down an arm of a split or a shadow, by how they ended",
    "arm_seconds_bucket": "Answered ones that took at most `le` seconds",
    "arm_seconds_sum": "Seconds that answered ones took",
    "arm_seconds_count": "Answered ones",
}
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Meter:
    """Adds up in memory, since each update of a Triton metric is a trip to another process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: dict[Series, float] = defaultdict(float)
        self._timings: dict[Series, list[float]] = defaultdict(list)

    def requested(self, route: str, status: str) -> None:
        self._add("requests_total", (("route", route), ("status", status)), 1)

    def called(self, job: Job, model: str, version: str, status: str, seconds: float) -> None:
        labels = _labels(job, model, version)
        self._add("calls_total", labels, 1)
        if status != "ok":
            self._add("errors_total", (*labels, ("cause", status)), 1)
            return
        self._add("rows_total", labels, len(job.rows))
        self._time("call_seconds", labels, seconds)

    @contextmanager
    def arm(self, split: str, arm: str) -> Iterator[None]:
        """Counts whatever runs in the block, however many calls it makes."""
        labels, started = (("split", split), ("arm", arm)), time.monotonic()
        try:
            yield
        except RouterError as error:
            self._add("arm_requests_total", (*labels, ("status", error.status)), 1)
            raise
        self._add("arm_requests_total", (*labels, ("status", "ok")), 1)
        self._time("arm_seconds", labels, time.monotonic() - started)

    def escalated(self, job: Job, unsure: Answers) -> None:
        for part in unsure:
            count = int(np.isin(part.rows, job.rows).sum())
            self._add("escalated_rows_total", _labels(job, part.model, part.version), count)

    def shadowed(
        self,
        job: Job,
        shadow: str,
        candidate: str,
        outcome: str,
        rows: int,
        answer: Answer | None = None,
    ) -> None:
        model, version = (answer.model, answer.version) if answer else ("", "")
        labels = (
            ("route", job.route),
            ("split", shadow),
            ("candidate", candidate),
            ("outcome", outcome),
        )
        self._add("shadow_rows_total", (*labels, ("model", model), ("version", version)), rows)

    def drain(self) -> dict[Series, float]:
        """What has been counted since the last drain. Safe from another thread."""
        with self._lock:
            counts, self._counts = self._counts, defaultdict(float)
            timings, self._timings = self._timings, defaultdict(list)
        for (name, labels), seconds in timings.items():
            # Widest first, so that a scrape in mid-update still sees a cumulative histogram.
            counts[f"{name}_bucket", (*labels, ("le", "+Inf"))] = len(seconds)
            for bound in reversed(_BUCKETS):
                within = sum(took <= bound for took in seconds)
                counts[f"{name}_bucket", (*labels, ("le", f"{bound:g}"))] = within
            counts[f"{name}_sum", labels] = sum(seconds)
            counts[f"{name}_count", labels] = len(seconds)
        return counts

    def _time(self, name: str, labels: Labels, seconds: float) -> None:
        with self._lock:
            self._timings[name, labels].append(seconds)

    def _add(self, name: str, labels: Labels, amount: float) -> None:
        with self._lock:
            self._counts[name, labels] += amount


def _labels(job: Job, model: str, version: str) -> Labels:
    role = "shadow" if job.shadow else "serve"
    return (
        ("route", job.route),
        ("arm", job.arm),
        ("role", role),
        ("model", model),
        ("version", version),
    )
