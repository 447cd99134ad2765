"""The way to the models. Inside Triton it is BLS, and in tests of the logic it is functions."""

from dataclasses import dataclass
from typing import Protocol

from router_bls.protocol.request import Request
from router_bls.protocol.tensors import Tensors
from router_bls.routes.target import Target

_FEWEST_IN_FLIGHT, _MOST_IN_FLIGHT = 4, 16


@dataclass(frozen=True)
class ModelInfo:
    """What a model's config says. The defaults are for a model whose config is not known."""

    max_rows: int = 0
    """The most rows in one call. Zero: no limit."""
    inputs: frozenset[str] = frozenset()
    outputs: tuple[str, ...] = ()
    optional_outputs: frozenset[str] = frozenset()
    unbatched_outputs: frozenset[str] = frozenset()
    """Those whose first dimension is not the rows."""
    instances: int = 1
    rows_an_execution: int | None = None
    """How many rows of different calls run together. None: calls do not wait for each other."""
    idle_seconds: float = 0
    """How long it keeps an idle session. Zero: it keeps none."""

    def max_in_flight(self, rows: int) -> int:
        """Enough calls of this size to keep the model busy.

        Any more would queue inside Triton, where they run even if their callers have gone.
        """
        executions = max(_FEWEST_IN_FLIGHT, 2 * self.instances)
        if self.rows_an_execution is None:
            return max(executions, _MOST_IN_FLIGHT)
        return max(executions, min(_MOST_IN_FLIGHT, executions * self.rows_an_execution // rows))


class Transport(Protocol):
    def describe(self, target: Target) -> ModelInfo:
        """Never waits."""

    async def infer(self, target: Target, request: Request) -> Tensors:
        """Return, or raise a `RouterError`, only when the call has really ended."""
