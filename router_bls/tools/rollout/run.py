"""A rollout, stage by stage."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from router_bls.client.scrape import Metrics, Replicas
from router_bls.protocol.errors import Unavailable
from router_bls.routes.file.load import revision_of
from router_bls.tools.rollout.judge import Arm, Evidence, Judge
from router_bls.tools.rollout.publish import Publisher
from router_bls.tools.rollout.stages import BEFORE, CANDIDATE, DONE, SHADOW, Stages

_LOOK_SECONDS, _TELL_SECONDS = 0.5, 15
_ALL = 100


class Ending(NamedTuple):
    outcome: Literal["promoted", "rolled back", "holding"]
    cause: str


class _Holding(Exception):
    """Patience ran out. The file stays as it is."""


@dataclass
class Rollout:
    stages: Stages
    publisher: Publisher
    replicas: Replicas
    judge: Judge
    stage_seconds: float
    patience: float
    say: Callable[[str], None]
    _before: Arm = Arm()  # noqa: RUF009 (it is immutable)

    def run(self, remaining: Sequence[float]) -> Ending:
        try:
            for stage in remaining:
                if breach := self._try(stage):
                    return self.roll_back(f"at {_named(stage)}, {breach}")
            self._switch(self.stages.at(DONE))
        except _Holding as holding:
            return Ending("holding", str(holding))
        return Ending("promoted", f"{self.stages.route} is now {self.stages.candidate}")

    def roll_back(self, cause: str) -> Ending:
        try:
            self._switch(self.stages.original)
        except _Holding as holding:
            cause += f"; the old routes are published, but {holding}"
        return Ending("rolled back", cause)

    def _try(self, stage: float) -> str | None:
        """Returns the breach, if there is one."""
        data = self.stages.at(stage)
        self.say(f"At {_named(stage)}: revision {revision_of(data)}")
        start, since = self._switch(data), time.monotonic()
        waiting = ["for traffic"]
        for metrics in self._looks(waiting, self.stage_seconds + self.patience):
            evidence = self._evidence(metrics.since(start), stage)
            if breach := self.judge.breach(evidence):
                return breach
            if other := metrics.revisions() - {revision_of(data)}:
                waiting[0] = f"for a replica on revision {min(other) or 'none'}"
            elif not self.judge.has_enough(evidence, needs_before=stage < _ALL):
                waiting[0] = (
                    f"at {_named(stage)} for {self.judge.min_requests} requests: {evidence}"
                )
            elif time.monotonic() < since + self.stage_seconds:
                waiting[0] = f"out the time at {_named(stage)}: {evidence}"
            else:
                break
        self.say(f"Passed: {evidence}")
        self._before = evidence.before
        return None

    def _evidence(self, gained: Metrics, stage: float) -> Evidence:
        route, shadow = self.stages.route, self.stages.shadow_at(stage)
        arms = ("serve", "shadow") if stage == SHADOW else (BEFORE, CANDIDATE)
        before, candidate = (Arm.of(gained, route, arm) for arm in arms)
        rows = gained.by("outcome", "shadow_rows_total", split=shadow)
        # With all the traffic, the candidate is held to what the old route did last.
        return Evidence(
            self._before if stage == _ALL else before, candidate, rows["agreed"], rows["differed"]
        )

    def _switch(self, data: bytes) -> Metrics:
        self.publisher.publish(data)
        waiting = [f"for every replica to report revision {revision_of(data)}"]
        looks = self._looks(waiting, self.patience)
        return next(metrics for metrics in looks if metrics.revisions() == {revision_of(data)})

    def _looks(self, waiting: list[str], seconds: float) -> Iterator[Metrics]:
        """Goes on until the caller stops, or raises. `waiting` says what for."""
        started = told = time.monotonic()
        while True:
            try:
                yield self.replicas.scrape()
                cause = f"waiting {waiting[0]}"
            except Unavailable as error:
                cause = f"there are {error}"
            if time.monotonic() > started + seconds:
                raise _Holding(cause)
            if time.monotonic() > told + _TELL_SECONDS:
                told = time.monotonic()
                self.say(f"Holding: {cause}")
            time.sleep(_LOOK_SECONDS)


def _named(stage: float) -> str:
    return "the shadow" if stage == SHADOW else f"{stage:g}%"
