"""A request, apart from the way that it came."""

import math
import time
from dataclasses import dataclass, field, replace

import numpy as np

from router_bls.protocol.context import Context
from router_bls.protocol.errors import BadInput
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Array, Tensors

LONGEST_DEADLINE_MS = 24 * 3600 * 1000


@dataclass(frozen=True, slots=True)
class Chunk:
    """A request's position in a session."""

    session: int | str
    start: bool
    end: bool


@dataclass(slots=True)
class Request:
    tensors: Tensors
    parameters: Parameters
    context: Context = field(default_factory=Context)
    id: str = ""
    chunk: Chunk | None = None

    @property
    def starts_session(self) -> bool:
        return self.chunk is not None and self.chunk.start

    def of_rows(self, rows: Array) -> "Request":
        """`rows` ascend, so as many as there are means all of them."""
        if len(rows) == self.count_rows():
            return self
        tensors = {name: np.take(tensor, rows, axis=0) for name, tensor in self.tensors.items()}
        return replace(self, tensors=tensors)

    def count_rows(self) -> int:
        counts = {len(tensor) for tensor in self.tensors.values()}
        if len(counts) != 1:
            found = ", ".join(f"{name} has {len(each)}" for name, each in self.tensors.items())
            raise BadInput(f"the inputs must have one number of rows: {found or 'there are none'}")
        return counts.pop()


def context_of(parameters: Parameters, sequence_id: int | str = 0) -> Context:
    """What an earlier model passed on, with the caller's deadline and key."""
    now, earlier = time.monotonic(), parameters.context
    deadline_ms = parameters.number("deadline_ms", 1, LONGEST_DEADLINE_MS)
    due = math.inf if deadline_ms is None else now + deadline_ms / 1000
    key = parameters.text("routing_key") or (str(sequence_id) if sequence_id else None)
    if earlier is None:
        return Context(now, due, key)
    return Context(earlier.began, min(due, earlier.due), key or earlier.key, earlier.via)
