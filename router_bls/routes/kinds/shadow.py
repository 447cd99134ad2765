"""`shadow`: try a candidate on real traffic, unseen by callers."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import Busy, RouterError
from router_bls.protocol.tensors import BFLOAT16, Array
from router_bls.routes.job import Job, Report
from router_bls.routes.route import Nested, Route
from router_bls.routes.settings import Fraction, Words


class Shadow(Route, frozen=True):
    """Once `serve` has answered, ask the candidate too, and count the rows that they agree on."""

    key = "shadow"

    serve: Nested
    candidate: Nested = Field(alias="shadow")
    sample: Fraction = Field(default=1.0, ge=0, le=1)
    compare: Words = ()

    async def run(self, job: Job) -> Answers:
        with job.metered(self.name, "serve"):
            served = await self.serve.run(job)
        if not (job.is_empty or job.shadow or job.request.chunk) and random.random() < self.sample:
            request = replace(job.request, due=math.inf)
            copy = replace(job, request=request, report=Report(), shadow=True)
            if not job.dispatcher.start_shadow(lambda: self._try_candidate(copy, served)):
                job.dispatcher.meter.shadowed(
                    job, self.name, self.candidate.name, "dropped", len(job.rows)
                )
        return served

    def describe(self) -> str:
        return f"shadow {100 * self.sample:.4g}% of requests"

    def branches(self) -> Sequence[tuple[str, Route]]:
        return [("serve", self.serve), ("shadow", self.candidate)]

    async def _try_candidate(self, job: Job, served: Answers) -> None:
        meter, candidate = job.dispatcher.meter, self.candidate.name
        try:
            with meter.arm(self.name, "shadow"):
                theirs = (await self.candidate.run(job)).by_row()
            verdicts = [
                (theirs[row][0][0], self._agree(*ours[0], *theirs[row][0]))
                for row, ours in served.by_row().items()
            ]
        except RouterError as error:
            outcome = "dropped" if isinstance(error, Busy) else "failed"
            meter.shadowed(job, self.name, candidate, outcome, len(job.rows))
        else:
            for answer, agreed in verdicts:
                meter.shadowed(
                    job, self.name, candidate, "agreed" if agreed else "differed", 1, answer
                )

    def _agree(self, ours: Answer, our_place: int, theirs: Answer, their_place: int) -> bool:
        return all(
            _same(ours.output(name)[our_place], theirs.output(name)[their_place])
            for name in self.compare or _telling_outputs(ours)
        )


def _telling_outputs(answer: Answer) -> Iterable[str]:
    """Labels and text, where there are any: two models' scores always differ."""
    exact = [name for name, tensor in answer.outputs.items() if not _is_float(tensor)]
    return exact or answer.outputs


def _is_float(tensor: Array) -> bool:
    return tensor.dtype.kind == "f" or tensor.dtype == BFLOAT16


def _same(ours: Array, theirs: Array) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not (_is_float(ours) and _is_float(theirs)):
        return np.array_equal(ours, theirs)
    ours, theirs = ours.astype(float), theirs.astype(float)
    if ours.shape[-1:] > (1,):  # scores for classes
        return np.array_equal(ours.argmax(axis=-1), theirs.argmax(axis=-1))
    return np.allclose(ours, theirs, rtol=1e-2, atol=1e-3)
