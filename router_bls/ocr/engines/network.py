"""What a model asks of an engine."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from router_bls.protocol.tensors import Array


class Recipe(NamedTuple):
    """How to make an ONNX graph, which an engine that has kept it from an earlier start skips."""

    sources: Sequence[bytes]
    """All that the two functions depend on, besides our code and its libraries."""
    graph: Callable[[], bytes]
    specimens: Callable[[], Sequence[Array]] | None = None
    """With specimens of its input, the graph runs at low precision: int8, or FP16 on a GPU."""

    @classmethod
    def of(cls, graph: bytes) -> "Recipe":
        """A graph that is run as it is."""
        return cls([graph], lambda: graph)


class Network(Protocol):
    """A compiled graph with one input."""

    def run(self, inputs: Sequence[Array]) -> list[list[Array]]:
        """The graph's outputs for each input, in order. The engine stacks inputs if that pays."""

    def warm_up(self, shapes: Sequence[tuple[int, ...]], dtype: type) -> None:
        """Pay now for what would hold up the first rows in these shapes, if that is worth it."""


Compiler = Callable[[Recipe], Network]
