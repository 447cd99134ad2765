"""`shadow`: try a candidate on real traffic, unseen by callers."""

import math
import random
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from pydantic import Field

from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.errors import Busy, RouterError
from router_bls.protocol.tensors import Array, is_float
from router_bls.routes.job import Job, Record
from router_bls.routes.route import Nested, Route
from router_bls.routes.settings import Fraction, Words

_MAX_SHADOWS = 4


class Shadow(Route, frozen=True):
    """Once `serve` has answered, ask the candidate too, and count the rows that they agree on."""

    key = "shadow"

    serve: Nested
    candidate: Nested = Field(alias="shadow")
    sample: Fraction = Field(default=1.0, ge=0, le=1)
    compare: Words = ()

    async def run(self, job: Job) -> Answers:
        if not job.is_traffic:
            return await self.serve.run(job)
        is_sampled = not job.request.chunk and random.random() < self.sample
        if is_sampled:  # the outputs that are compared must not depend on what the caller asks for
            job = replace(job, needs=job.needs._replace(asks_all=True))
        served = await job.down_arm(self.name, "serve", self.serve.run(job))
        if is_sampled:
            shadows = job.services.shadows
            if len(shadows) < _MAX_SHADOWS and job.services.dispatcher.limit.is_quiet:
                shadows.start(self._try_candidate(_as_shadow(job), served))
            else:
                self._count(job, "dropped", len(job.rows))
        return served

    def serving(self) -> Sequence[Route]:
        return [self.serve]

    def describe(self) -> str:
        return f"shadow {100 * self.sample:.4g}% of requests"

    def branches(self) -> Sequence[tuple[str, Route]]:
        return [("serve", self.serve), ("shadow", self.candidate)]

    async def _try_candidate(self, job: Job, served: Answers) -> None:
        try:
            theirs = (await job.down_arm(self.name, "shadow", self.candidate.run(job))).by_row()
            agreements = [
                (theirs[row][0][0], self._agree(*ours[0], *theirs[row][0]))
                for row, ours in served.by_row().items()
            ]
        except RouterError as error:
            self._count(job, "dropped" if isinstance(error, Busy) else "failed", len(job.rows))
        else:
            for answer, agreed in agreements:
                self._count(job, "agreed" if agreed else "differed", 1, answer)

    def _count(self, job: Job, outcome: str, rows: int, answer: Answer | None = None) -> None:
        meter = job.services.meter
        meter.shadowed(job.origin.route, self.name, self.candidate.name, outcome, rows, answer)

    def _agree(self, ours: Answer, our_index: int, theirs: Answer, their_index: int) -> bool:
        return all(
            _same(ours.output(name)[our_index], theirs.output(name)[their_index])
            for name in self.compare or _telling_outputs(ours)
        )


def _as_shadow(job: Job) -> Job:
    """The same rows, with no deadline, and out of the caller's report."""
    request = replace(job.request, context=replace(job.request.context, due=math.inf))
    origin = job.origin._replace(is_shadow=True)
    return replace(job, request=request, record=Record(), origin=origin, has_alternative=True)


def _telling_outputs(answer: Answer) -> Iterable[str]:
    """Labels and text, where there are any: two models' scores always differ."""
    exact = [name for name, tensor in answer.outputs.items() if not is_float(tensor)]
    return exact or answer.outputs


def _same(ours: Array, theirs: Array) -> bool:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if ours.shape != theirs.shape or not (is_float(ours) and is_float(theirs)):
        return np.array_equal(ours, theirs)
    ours, theirs = ours.astype(float), theirs.astype(float)
    if ours.shape[-1:] > (1,):  # scores for classes
        return np.array_equal(ours.argmax(axis=-1), theirs.argmax(axis=-1))
    return np.allclose(ours, theirs, rtol=1e-2, atol=1e-3)
