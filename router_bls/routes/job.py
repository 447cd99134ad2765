"""What a route is given: some rows of one request."""

import asyncio
import math
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from router_bls.protocol.errors import BadInput
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors

if TYPE_CHECKING:
    from router_bls.routes.dispatch import Dispatcher


@dataclass(frozen=True)
class Chunk:
    """A request's place in a session."""

    session: int | str
    start: bool
    end: bool


@dataclass(frozen=True)
class Request:
    tensors: Tensors
    parameters: Parameters
    id: str = ""
    key: str | None = None
    """What a split hashes. With none, it draws at random."""
    due: float = math.inf
    chunk: Chunk | None = None
    began: float = field(default_factory=time.monotonic)

    @property
    def starts_session(self) -> bool:
        return self.chunk is not None and self.chunk.start

    def time_left(self) -> float:
        return self.due - time.monotonic()

    async def wait_for(self, future: asyncio.Future[Any]) -> bool:
        """Whether it is done by the deadline. It is not cancelled if it is not."""
        await asyncio.wait([future], timeout=None if self.due == math.inf else self.time_left())
        return future.done()

    def count_rows(self) -> int:
        counts = {name: len(tensor) for name, tensor in self.tensors.items()}
        if len(set(counts.values())) != 1:
            found = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise BadInput(f"the inputs must have one number of rows: {found or 'there are none'}")
        return next(iter(counts.values()))


@dataclass
class Report:
    """Who was asked, as the caller will read it."""

    calls: list[Mapping[str, object]] = field(default_factory=list)
    arms: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    request: Request
    rows: Array
    """Ascending indices into the request's rows."""
    dispatcher: "Dispatcher"
    report: Report
    route: str = ""
    """The name that the caller chose."""
    arm: str = ""
    """The arm of the nearest split above."""
    shadow: bool = False

    @property
    def is_empty(self) -> bool:
        return not len(self.rows)

    def tensor(self, name: str) -> Array:
        whole = self.request.tensors[name]
        return whole if len(whole) == len(self.rows) else np.take(whole, self.rows, axis=0)

    def metered(self, split: str, arm: str) -> AbstractContextManager[None]:
        """An arm's figures are of real work for real callers."""
        unreal = self.shadow or self.is_empty
        return nullcontext() if unreal else self.dispatcher.meter.arm(split, arm)

    def keep(self, rows: Array) -> "Job":
        return replace(self, rows=rows)
