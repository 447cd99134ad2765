"""An answer that lacks something, or holds nonsense, is a failed call."""

from typing import NamedTuple

import numpy as np

from router_bls.protocol.errors import RouterError
from router_bls.protocol.tensors import Tensors, is_float
from router_bls.routes.target import Target
from router_bls.routes.transport import ModelInfo


class Needs(NamedTuple):
    """What the caller and the routes above a model will read in its answer."""

    outputs: frozenset[str] = frozenset()
    """Every model must give these."""
    if_declared: frozenset[str] | None = None
    """A model must give those of these that it declares. None stands for all names."""
    confidences: frozenset[str] = frozenset()
    """These must be finite numbers."""


def check_possible(target: Target, info: ModelInfo, needs: Needs) -> None:
    """Before a call, so that a model is not blamed for lacking what it never promised."""
    declared = target.outputs or info.outputs
    if declared and (missing := needs.outputs.difference(declared)):
        raise RouterError(f"it has no output {min(missing)!r} (it has: {', '.join(declared)})")


def check_answer(
    outputs: Tensors, rows: int, target: Target, info: ModelInfo, needs: Needs
) -> None:
    for name in (*needs.outputs, *(target.outputs or info.outputs)):
        if name not in outputs and _is_required(name, target, info, needs):
            raise RouterError(
                f"it gave no output {name!r} (it gave: {', '.join(outputs) or 'none'})"
            )
    if not outputs:
        raise RouterError("it gave no outputs")
    for name, tensor in outputs.items():
        if tensor.shape[:1] != (rows,) and name not in info.unbatched_outputs:
            raise RouterError(
                f"its output {name!r} has the shape {list(tensor.shape)} for {rows} rows"
            )
        if name in needs.confidences and (tensor.dtype == object or not tensor.size):
            raise RouterError(f"its output {name!r} holds no numbers")
        must_be_finite = name in needs.confidences or name in target.finite
        if must_be_finite and is_float(tensor) and not np.isfinite(tensor).all():
            raise RouterError(f"its output {name!r} holds a NaN or an infinity")


def _is_required(name: str, target: Target, info: ModelInfo, needs: Needs) -> bool:
    if name in needs.outputs:
        return True
    if needs.if_declared is not None:
        return name in needs.if_declared
    return name not in target.optional_outputs and name not in info.optional_outputs
