"""The one interface of routes, and the value types that their settings share."""

import asyncio
from abc import abstractmethod
from collections.abc import Coroutine, Iterable, Iterator, Sequence
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, Field, PlainValidator, ValidationInfo

from router_bls.routes.answers import Answers
from router_bls.routes.job import Job

NAME = "<name>"  # no key that a file could hold by accident


class Route(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """A kind of route is its settings in the routes file, and what it does with a job."""

    key: ClassVar[str]
    """The setting that marks this kind."""

    name: str = Field(alias=NAME)
    """As in the file; for an inline route, its path there, such as `both/all/0`."""

    @abstractmethod
    async def run(self, job: Job) -> Answers:
        """Answer every row of the job, or raise a `RouterError`."""

    @abstractmethod
    def describe(self) -> str: ...

    def branches(self) -> Sequence[tuple[str, "Route"]]:
        """The routes that this one may hand rows to, each with a word on when."""
        return ()

    def walk(self) -> Iterator["Route"]:
        yield self
        for _, branch in self.branches():
            yield from branch.walk()


def _nested(value: object, info: ValidationInfo) -> Any:
    assert info.context is not None
    return info.context.route(value)


def _fraction(value: object) -> object:
    if isinstance(value, str) and value.endswith("%"):
        return float(value[:-1]) / 100
    return value


Nested = Annotated[Route, PlainValidator(_nested)]
"""A route's name, or a route inline."""

Fraction = Annotated[float, BeforeValidator(_fraction)]
"""`0.1` or `10%`."""


async def together(runs: Iterable[Coroutine[None, None, Answers]]) -> Answers:
    """Run all at once. The first failure ends the rest."""
    first, *others = runs
    if not others:
        return await first
    tasks = [asyncio.create_task(run) for run in (first, *others)]
    try:
        return Answers.of(await asyncio.gather(*tasks))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)  # they finish their reports
