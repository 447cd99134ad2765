"""`cascade`: a cheap route first, and dearer ones for what it was unsure of."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import RouterError
from router_bls.protocol.tensors import Array
from router_bls.routes.guards.validation import Needs
from router_bls.routes.job import Job
from router_bls.routes.route import Nested, Route
from router_bls.routes.settings import Fraction


class Cascade(Route, frozen=True):
    """Ask each step only about the rows that the steps before it were unsure of."""

    key = "cascade"

    steps: tuple[Nested, ...] = Field(alias="cascade", min_length=1)
    below: Fraction = Field(le=1)
    confidence: str = "CONFIDENCE"

    async def run(self, job: Job) -> Answers:
        if job.request.chunk:
            raise RouterError(
                f"cascade {self.name!r} cannot carry a session: it would split its chunks"
            )
        answers = Answers()
        for step in self.steps[:-1]:
            latest = await step.run(replace(job, needs=self._with_confidence(job.needs)))
            answers = Answers.of([answers.without(job.rows), latest])
            job = job.keep(self._unsure(latest, job.rows))
            if job.is_empty:
                return answers
            for part in latest:
                job.services.meter.escalated(job.origin, part, np.isin(part.rows, job.rows).sum())
        return Answers.of([answers.without(job.rows), await self.steps[-1].run(job)])

    def describe(self) -> str:
        return f"cascade while {self.confidence} is below {self.below:g}"

    def branches(self) -> Sequence[tuple[str, Route]]:
        return [("then" if index else "first", step) for index, step in enumerate(self.steps)]

    def _with_confidence(self, needs: Needs) -> Needs:
        name = {self.confidence}
        return needs._replace(outputs=needs.outputs | name, confidences=needs.confidences | name)

    def _unsure(self, answers: Answers, rows: Array) -> Array:
        sure = [part.rows[self._confidence(part) >= self.below] for part in answers]
        return np.setdiff1d(rows, np.concatenate(sure)) if sure else rows

    def _confidence(self, answer: Answer) -> Array:
        """A row's highest value, so that class probabilities serve as they are."""
        values = answer.output(self.confidence)
        highest: Array = values.reshape(len(values), -1).max(axis=1)
        return highest
