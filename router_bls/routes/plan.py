"""Which routes a request runs, and the pass through them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from router_bls.protocol.answers import Answers, Source
from router_bls.protocol.errors import RouterError
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.job import Job, Report, Request
from router_bls.routes.kinds.all_of import ask_all


@dataclass(frozen=True)
class Plan:
    revision: str
    names: tuple[str, ...]
    """What the caller chose."""
    sources: tuple[Source, ...]
    need: int | None = None
    # Settled by a session's first chunk:
    arms: Mapping[str, str] = field(default_factory=dict)
    partial: bool = False

    async def run(self, request: Request, dispatcher: Dispatcher) -> "Routed":
        rows, report = np.arange(request.count_rows()), Report(arms=dict(self.arms))
        work = [
            (source.route, Job(request, rows, dispatcher, report, source.name, source.arm))
            for source in self.sources
        ]
        status = RouterError.status
        try:
            answers = Answers.of([await ask_all(work, self.need)], partial=self.partial)
            status = "partial" if answers.partial else "ok"
        except RouterError as error:
            status = error.status
            raise
        finally:
            for name in self.names:
                dispatcher.meter.requested(name, status)
        return Routed(self, answers, report)


@dataclass(frozen=True)
class Routed:
    plan: Plan
    answers: Answers
    report: Report

    def summary(self) -> dict[str, object]:
        """The report as a caller reads it."""
        return {
            "revision": self.plan.revision,
            "partial": self.answers.partial,
            **({"arms": self.report.arms} if self.report.arms else {}),
            "calls": self.report.calls,
        }
