"""What the pipeline's models tell each other about a page, and the tensors that carry it."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from postprocess_ensemble.direction import Legibility
from router_bls.protocol.report import Routing
from router_bls.protocol.tensors import Array


class PageChoice(NamedTuple):
    """The tensor PAGE: which page to decode, and how to turn it."""

    number: int
    quarter_turns: int

    def tensor(self) -> Array:
        return np.array(self, np.int32)

    @classmethod
    def of(cls, tensor: Array) -> "PageChoice":
        return cls(*tensor.tolist())


class PageOrigin(NamedTuple):
    """The tensor ORIGIN: where a page's pixels came from."""

    number: int
    of_pages: int
    quarter_turns: int
    dpi: float
    """Zero, unless the page was rendered."""

    def tensor(self) -> Array:
        return np.array(self, np.float64)

    @classmethod
    def of(cls, tensor: Array) -> "PageOrigin":
        number, of_pages, quarter_turns, dpi = tensor.tolist()
        return cls(int(number), int(of_pages), int(quarter_turns), dpi)


def legibility_tensor(legibility: Legibility) -> Array:
    """The tensor VERDICT."""
    return np.array(legibility, np.float32)


def legibility_of(tensor: Array) -> Legibility:
    sureness, runs_down, is_ideographic = tensor.tolist()
    return Legibility(sureness, bool(runs_down), bool(is_ideographic))


class Reading(BaseModel):
    """The tensor RESULT. Pages pass through as they are; `router_bls.client.Page` types them."""

    text: str
    pages: list[dict[str, Any]]
    routing: Routing

    def encoded(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()
