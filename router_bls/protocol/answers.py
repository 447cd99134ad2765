"""What models said about rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from router_bls.protocol.errors import RouterError
from router_bls.protocol.tensors import Array, Tensors

if TYPE_CHECKING:
    from router_bls.routes.route import Route


class Source(NamedTuple):
    """A route, with the name and arm under which a request reaches it."""

    name: str
    arm: str
    route: "Route"


@dataclass(frozen=True)
class Answer:
    """One call's outputs. Entry `i` of each is about the request's row `rows[i]`."""

    model: str
    version: str
    rows: Array
    outputs: Tensors
    source: Source | None = None
    """Known only inside the router."""

    def output(self, name: str) -> Array:
        if name not in self.outputs:
            has = ", ".join(self.outputs) or "none"
            raise RouterError(f"model {self.model!r} gave no output {name!r} (it gave: {has})")
        if self.outputs[name].shape[:1] != self.rows.shape:
            raise RouterError(f"output {name!r} of model {self.model!r} is not one entry a row")
        return self.outputs[name]

    def keep(self, mask: Array) -> "Answer":
        if mask.all():
            return self
        outputs = {name: self.output(name)[mask] for name in self.outputs}
        return replace(self, rows=self.rows[mask], outputs=outputs)


@dataclass(frozen=True)
class Answers:
    """A route's answers, in the order in which it names their models."""

    parts: tuple[Answer, ...] = ()
    partial: bool = False
    """A model failed, and a `need` let that pass."""

    def __iter__(self) -> Iterator[Answer]:
        return iter(self.parts)

    @classmethod
    def of(cls, several: Iterable["Answers"], *, partial: bool = False) -> "Answers":
        each = list(several)
        parts = tuple(part for answers in each for part in answers)
        return cls(parts, partial or any(answers.partial for answers in each))

    def without(self, rows: Array) -> "Answers":
        masks = ((part, ~np.isin(part.rows, rows)) for part in self)
        return replace(self, parts=tuple(part.keep(mask) for part, mask in masks if mask.any()))

    def by_row(self) -> dict[int, list[tuple[Answer, int]]]:
        """Each row's answers and its place in them, in row order. A model counts once a row."""
        found: dict[int, dict[tuple[str, str], tuple[Answer, int]]] = defaultdict(dict)
        for part in self:
            for place, row in enumerate(part.rows.tolist()):
                found[row].setdefault((part.model, part.version), (part, place))
        return {row: list(found[row].values()) for row in sorted(found)}
