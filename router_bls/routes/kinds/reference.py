"""A route's name, where a route may stand."""

from collections.abc import Iterator, Mapping, Sequence

from pydantic import SkipValidation

from router_bls.protocol.answers import Answers
from router_bls.routes.job import Job
from router_bls.routes.route import Route


class Reference(Route, frozen=True):
    routes: SkipValidation[Mapping[str, Route]]
    """The file's routes. It is filled in later, so a name may come before its definition."""

    async def run(self, job: Job) -> Answers:
        return await self.routes[self.name].run(job)

    def describe(self) -> str:
        return f"{self.name}: {self.routes[self.name].describe()}"

    def branches(self) -> Sequence[tuple[str, Route]]:
        return self.routes[self.name].branches()

    def walk(self) -> Iterator[Route]:
        return self.routes[self.name].walk()
