"""What a model asks of an engine."""

from collections.abc import Sequence
from typing import Protocol

from router_bls.protocol.tensors import Array


class Network(Protocol):
    """A compiled graph with one input."""

    batches: bool
    """Whether inputs of one shape run faster stacked than apart."""

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        """The graph's outputs for each input, in order."""

    def warm_up(self, inputs: Sequence[Array]) -> None:
        """Pay now for the kernels that these shapes need."""


class Compiler(Protocol):
    def __call__(self, graph: bytes, specimens: Sequence[Array] = ()) -> Network:
        """With specimens of its input, the graph runs at low precision: int8, or FP16 on a GPU."""
