"""`model`: the leaf of every route."""

import asyncio
from typing import Annotated

from pydantic import Field, PositiveInt

from router_bls.protocol.answers import Answers
from router_bls.routes.guards.breaker import BreakerSettings
from router_bls.routes.job import Job
from router_bls.routes.route import Route, together
from router_bls.routes.settings import Words


class Model(Route, frozen=True):
    """Call one model, in as many calls as its batch size requires."""

    key = "model"

    model: str = Field(pattern=r"^\w[\w.-]*$")
    version: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    max_rows: PositiveInt | None = None
    outputs: Words = ()
    timeout_ms: float = Field(default=60_000, gt=0)
    max_in_flight: PositiveInt = 16
    max_wait_ms: float = Field(default=30_000, ge=0)
    breaker: BreakerSettings = BreakerSettings()
    bad_input: Words = ()
    """Texts by which to know, in this model's errors, that the caller was at fault."""

    @property
    def version_name(self) -> str:
        return "latest" if self.version is None else str(self.version)

    async def run(self, job: Job) -> Answers:
        if job.is_empty:  # a batching model refuses zero rows
            return Answers()
        size = self.max_rows or job.dispatcher.transport.max_rows(self.model) or len(job.rows)
        chunks = [job.keep(job.rows[at : at + size]) for at in range(0, len(job.rows), size)]
        if len(chunks) == 1:
            return await job.dispatcher.call(self, job)
        # A few at a time, so that other requests get their turn in the model's queue.
        lanes = asyncio.Semaphore(1 if job.shadow else job.dispatcher.transport.lanes(self.model))

        async def call(chunk: Job) -> Answers:
            async with lanes:
                return await job.dispatcher.call(self, chunk)

        return await together(map(call, chunks))

    def describe(self) -> str:
        return f"model {self.model}, version {self.version_name}"
