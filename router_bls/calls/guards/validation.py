"""An answer that lacks something, or holds nonsense, is a failed call."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from router_bls.calls.call import Infer, ModelCall
from router_bls.calls.model_info import ModelInfo
from router_bls.protocol.errors import BadInput, RouterError
from router_bls.protocol.streams import Stream
from router_bls.protocol.target import Target
from router_bls.protocol.tensors import Array, Tensors, as_one_row, is_float


class Needs(NamedTuple):
    """What the caller and the routes above a model will read in its answer."""

    outputs: frozenset[str] = frozenset()
    """Every model must give these."""
    if_declared: frozenset[str] | None = None
    """A model must give those of these that it declares. None stands for all names."""
    confidences: frozenset[str] = frozenset()
    """These must be finite numbers."""
    asks_all: bool = False
    """Whether to ask for the other outputs too."""
    trusted: str = ""
    """A model that callers used to call directly. They take its answers as they come."""
    if_given: frozenset[str] = frozenset()
    """Outputs of a chain's earlier steps that the caller may have named, beside `outputs`."""
    passes_on: bool = False
    """Whether the outputs go on whole, to the caller or to another model, with no value read."""
    read: frozenset[str] = frozenset()
    """Those that are read even so."""


class Expected(NamedTuple):
    """What one call must give."""

    rows: int
    target: Target
    info: ModelInfo
    needs: Needs
    fan_out: str = ""

    def outputs_to_ask(self) -> tuple[str, ...]:
        """It raises before the call, so that a model is not blamed for what it never promised."""
        _, target, info, needs, _ = self
        declared = target.outputs or info.outputs
        if declared and not needs.outputs.issubset(declared):
            missing = min(needs.outputs.difference(declared))
            raise RouterError(f"it has no output {missing!r} (it has: {', '.join(declared)})")
        if needs.if_declared is None or needs.asks_all or info.optional_outputs:
            return declared
        read = needs.outputs | needs.if_declared
        return tuple(name for name in declared if name in read or name in target.finite) or declared

    def check(self, outputs: Tensors) -> None:
        rows, target, info, needs, fan_out = self
        is_trusted = target.model == needs.trusted and not fan_out
        expected = (*needs.outputs, *(target.outputs or info.outputs))
        for name in needs.confidences if is_trusted else expected:
            if name not in outputs and self._is_required(name):
                gave = ", ".join(outputs) or "none under a name that its config declares"
                raise RouterError(f"it gave no output {name!r} (it gave: {gave})")
        if not (outputs or is_trusted):
            raise RouterError("it gave no outputs")
        rows = _fanned_rows(fan_out, outputs[fan_out], rows) if fan_out else rows
        for name, tensor in outputs.items():
            if is_trusted and name not in needs.confidences:
                continue
            if tensor.shape[:1] != (rows,) and (fan_out or name not in info.unbatched_outputs):
                cause = f"its output {name!r} has the shape {list(tensor.shape)} for {rows} rows"
                raise RouterError(cause if fan_out else f"{cause}, and its route has no `fan_out`")
        for name in needs.confidences:
            if outputs[name].dtype == object or not outputs[name].size:
                raise RouterError(f"its output {name!r} holds no numbers")
        _check_finite(outputs, (*needs.confidences, *target.finite))

    def check_response(self, outputs: Tensors) -> None:
        """A decoupled model may send any part of an answer. Another's one response is all of it."""
        if self.info.streams or not self.info.outputs:
            _check_finite(outputs, self.target.finite)
        elif self.info.max_rows:
            self.check(outputs)
        else:  # whose first dimension need not be the rows
            self._replace(rows=1).check(as_one_row(outputs))

    def check_end(self, stream: Stream, nothing: Tensors) -> None:
        if not (stream.has_sent or stream.is_closed):
            self.check_response(nothing)

    def _is_required(self, name: str) -> bool:
        if name in self.needs.outputs:
            return True
        if self.needs.if_declared is not None:
            return name in self.needs.if_declared
        return name not in self.target.optional_outputs and name not in self.info.optional_outputs


async def checked(infer: Infer, call: ModelCall) -> Tensors:
    try:
        outputs = await infer(call.target, call.request)
    except RouterError as error:
        if any(text in str(error) for text in call.target.bad_input):
            raise BadInput(str(error)) from None
        raise
    if call.check:
        call.check(outputs)
    return outputs


def check_formats(info: ModelInfo, outputs: Tensors) -> Tensors:
    """The outputs, just as the model gave them, if they are what its config declares."""
    for name, declared in info.formats:
        if name in outputs and (misfit := declared.misfit(outputs[name])):
            raise RouterError(f"its output {name!r} is {misfit}, which its config declares")
    return outputs


def _fanned_rows(name: str, source: Array, given: int) -> int:
    if source.dtype.kind not in "iu" or not source.ndim or source.size != len(source):
        raise RouterError(f"its output {name!r} must hold one whole number for each row")
    if source.size and not 0 <= source.min() <= source.max() < given:
        raise RouterError(f"its output {name!r} names a row that is not among its {given}")
    return len(source)


def _check_finite(outputs: Tensors, names: Iterable[str]) -> None:
    for name in names:
        if name in outputs and is_float(outputs[name]) and not np.isfinite(outputs[name]).all():
            raise RouterError(f"its output {name!r} holds a NaN or an infinity")
