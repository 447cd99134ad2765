"""A route's name, where a route may stand."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pydantic import SkipValidation

from router_bls.protocol.answers import Answers
from router_bls.routes.job import Job
from router_bls.routes.route import Route


class Reference(Route, frozen=True):
    routes: SkipValidation[Mapping[str, Route]]
    """The file's routes. It is filled in later, so a name may come before its definition."""

    @cached_property
    def chain(self) -> list[str]:
        """This name, and any that it is only another name for."""
        names = [self.name]
        while isinstance(route := self.routes[names[-1]], Reference):
            names.append(route.name)
        return names

    @property
    def named(self) -> Route:
        return self.routes[self.chain[-1]]

    async def run(self, job: Job) -> Answers:
        return await self.named.run(job)

    def describe(self) -> str:
        return ": ".join([*self.chain, self.named.describe()])

    def branches(self) -> Sequence[tuple[str, Route]]:
        return self.named.branches()

    def serving(self) -> Sequence[Route]:
        return [self.named]

    def walk(self, *, shadows: bool = True) -> Iterator[Route]:
        return self.named.walk(shadows=shadows)
