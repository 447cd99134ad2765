"""`switch`: choose by a parameter, by which input is present, or by each row's value."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
from pydantic import Field, field_validator, model_validator

from router_bls.protocol.answers import Answers
from router_bls.protocol.errors import BadInput, listed, quoted
from router_bls.routes.job import Job
from router_bls.routes.route import Nested, Route, together
from router_bls.routes.settings import Settings


class Subject(Settings, frozen=True):
    """A parameter or a tensor. With neither, the names of the inputs that are present."""

    parameter: str | None = None
    tensor: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _one_of_three(cls, value: object) -> object:
        if value == "input":
            return {}
        if not isinstance(value, dict) or len(value) != 1:
            raise ValueError("must be `input`, `{parameter: NAME}` or `{tensor: NAME}`")
        return value

    def __str__(self) -> str:
        if self.parameter:
            return f"parameter {self.parameter!r}"
        return f"tensor {self.tensor!r}" if self.tensor else "the input that is present"


class Switch(Route, frozen=True):
    """Send a request, or each of its rows, down the route that a value of it picks."""

    key = "switch"

    subject: Subject = Field(alias="switch")
    cases: dict[str, Nested] = Field(default_factory=dict)
    up_to: dict[Decimal, Nested] = Field(default_factory=dict)
    otherwise: Nested | None = Field(default=None, alias="else")

    @field_validator("up_to", mode="wrap")
    @classmethod
    def _ascending(cls, value: Any, validate: Any) -> dict[Decimal, Route]:
        bounds: dict[Decimal, Route] = validate(value)
        if len(bounds) < len(value):
            raise ValueError("two bounds are the same number")
        return dict(sorted(bounds.items()))

    @model_validator(mode="after")
    def _cases_or_ranges(self) -> "Switch":
        if bool(self.cases) == bool(self.up_to):
            raise ValueError("a switch needs `cases` or `up_to`, and not both")
        if self.up_to and not (self.subject.parameter or self.subject.tensor):
            raise ValueError("`switch: input` needs `cases` that name inputs")
        return self

    async def run(self, job: Job) -> Answers:
        if job.is_empty:
            return Answers()
        if self.subject.tensor in job.request.tensors:
            return await together(route.run(part) for route, part in self._partition(job))
        return await self._route_for(self._value(job)).run(job)

    def describe(self) -> str:
        return f"switch on {self.subject}"

    def branches(self) -> Sequence[tuple[str, Route]]:
        ranges = [(f"up to {bound}", route) for bound, route in self.up_to.items()]
        last = [("else", self.otherwise)] if self.otherwise else []
        return [*self.cases.items(), *ranges, *last]

    def _value(self, job: Job) -> object:
        if self.subject.parameter:
            return job.request.parameters.values.get(self.subject.parameter)
        if self.subject.tensor:
            return None
        return next((name for name in self.cases if name in job.request.tensors), None)

    def _partition(self, job: Job) -> Iterable[tuple[Route, Job]]:
        """Each route that a row's value leads to, with those rows."""
        values = job.tensor(str(self.subject.tensor))
        if values.size != len(values):
            raise BadInput(f"{self.subject} must hold one value a row, not shape {values.shape}")
        distinct, which = np.unique(values.ravel(), return_inverse=True)
        routes = [self._route_for(value) for value in distinct]
        rows = defaultdict(list)
        for row, index in zip(job.rows, which, strict=True):
            rows[routes[index].name].append(row)
        named = {route.name: route for route in routes}
        return [(named[name], job.keep(np.array(kept))) for name, kept in rows.items()]

    def _route_for(self, value: object) -> Route:
        text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        number = _number(text)
        if self.up_to and value is not None and number is None:
            raise BadInput(f"{self.subject} must be a number, not {quoted(text)}")
        if number is not None:
            for bound, route in self.up_to.items():
                if number <= bound:
                    return route
        for case, route in self.cases.items():
            if _matches(case, value, text):
                return route
        if self.otherwise:
            return self.otherwise
        found = "is missing" if value is None else f"is {quoted(text)}"
        valid = listed(label for label, _ in self.branches())
        raise BadInput(f"{self.subject} {found}, and the route has no `else` (valid: {valid})")


def _matches(case: str, value: object, text: str) -> bool:
    """Cases are text in the file; the value's type says how to compare them."""
    if isinstance(value, bool | np.bool_):
        return case.lower() == text.lower()
    if isinstance(value, int | float | np.number):
        return _number(text) is not None and _number(case) == _number(text)
    return value is not None and case == text


def _number(text: str) -> Decimal | None:
    try:
        number = Decimal(text)
    except InvalidOperation:
        return None
    return None if number.is_nan() else number
