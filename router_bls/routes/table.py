"""One revision of the routes, and a request's way through it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from router_bls.errors import BadInput, RouterError, unknown
from router_bls.parameters import Parameters
from router_bls.routes.all_of import ask_all
from router_bls.routes.answers import Answers
from router_bls.routes.dispatch import Dispatcher
from router_bls.routes.job import Job, Report, Request
from router_bls.routes.model import Model
from router_bls.routes.route import Route


@dataclass(frozen=True)
class Choice:
    names: tuple[str, ...]
    need: int | None


@dataclass(frozen=True)
class Table:
    revision: str
    default: str | None
    routes: Mapping[str, Route]

    @property
    def public(self) -> list[str]:
        return [name for name in self.routes if not name.startswith("_")]

    @property
    def entries(self) -> list[str]:
        """The names that a request can run under. The default need not be public."""
        return [name for name in self.routes if name == self.default or not name.startswith("_")]

    @cached_property
    def targets(self) -> list[tuple[str, Model]]:
        """Each entry, with each model that it may call."""
        return [
            (name, leaf)
            for name in self.entries
            for leaf in self.routes[name].walk()
            if isinstance(leaf, Model)
        ]

    def choose(self, parameters: Parameters) -> Choice:
        names = parameters.names("models")
        for name in names or ():
            if name.startswith("_") or name not in self.routes:
                raise BadInput(f"parameter 'models': {unknown('name', name, self.public)}")
        if names is None:
            if self.default is None:
                raise BadInput(f"parameter 'models' is required (valid: {', '.join(self.public)})")
            names = (self.default,)
        return Choice(names, parameters.whole("need", 1, len(names)))

    async def answer(
        self, request: Request, dispatcher: Dispatcher
    ) -> tuple[Answers, dict[str, object]]:
        """The chosen routes' answers, and the report on them."""
        choice = self.choose(request.parameters)
        rows, report = np.arange(request.count_rows()), Report()
        work = [
            (self.routes[name], Job(request, rows, dispatcher, report, route=name))
            for name in choice.names
        ]
        status = RouterError.status
        try:
            answers = await ask_all(work, choice.need)
            status = "partial" if answers.partial else "ok"
        except RouterError as error:
            status = error.status
            raise
        finally:
            for name in choice.names:
                dispatcher.meter.requested(name, status)
        arms = {"arms": report.arms} if report.arms else {}
        summary = {"revision": self.revision, "partial": answers.partial, **arms}
        return answers, {**summary, "calls": report.calls}
