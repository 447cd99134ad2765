"""A router's output tensors: its report, the packed answers, and the models' own tensors."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from router_bls.protocol.answers import Answer
from router_bls.protocol.errors import BadInput, RouterError, SetupError
from router_bls.protocol.packing import pack
from router_bls.protocol.tensors import Array, Tensors, bytes_tensor, from_one_row, numpy_type
from router_bls.routes.plan import Routed

REPORT, ANSWERS = "REPORT", "ANSWERS"


def apart(name: str, output: str) -> str:
    """What a model's output is called when several models answer."""
    return f"{name}.{output}"


def default_of(fill: str, data_type: str) -> Array:
    """What stands in for an unchosen model's output. Text is left empty."""
    kind = numpy_type(data_type)
    try:
        number = float(fill)
    except ValueError:
        raise SetupError(f"The fill value {fill!r} is not a number.") from None
    if kind.kind in "iu":
        limits = np.iinfo(kind)
        if not (number.is_integer() and limits.min <= number <= limits.max):
            raise SetupError(f"The fill value {fill} does not fit an output of {data_type}.")
    return np.array(b"" if kind.kind == "O" else number, kind)


class Outputs:
    def __init__(self, config: Mapping[str, Any], fill: str, *, whole: bool) -> None:
        """`whole` says that a request is one row, in a first dimension that callers never see."""
        self._batching = config["max_batch_size"] > 0
        self._whole = whole
        self._declared = {output["name"]: output for output in config["output"]}
        self._models_own = self._declared.keys() - {REPORT, ANSWERS}
        self._apart = {
            name
            for name in self._models_own
            if any(name.endswith(apart("", own)) for own in self._models_own)
        }
        self._defaults = {
            name: default_of(fill, self._declared[name]["data_type"])
            for name in (self._apart if fill else ())
        }

    def of(self, routed: Routed, rows: int, wanted: set[str]) -> Tensors:
        outputs: dict[str, Array] = {}
        if wanted & self._models_own:
            tensors = self._tensors(routed, rows, wanted)
            outputs.update(from_one_row(tensors) if self._whole else tensors)
        shape = (1, -1) if self._batching else (-1,)
        if REPORT in wanted:
            outputs[REPORT] = bytes_tensor(json.dumps(routed.summary()).encode()).reshape(shape)
        if ANSWERS in wanted:
            outputs[ANSWERS] = pack(routed.answers).reshape(shape)
        return outputs

    def _tensors(self, routed: Routed, rows: int, wanted: set[str]) -> Tensors:
        parts = routed.answers.parts
        everything = wanted >= self._declared.keys()
        single = len(routed.plan.names) == 1 and not routed.answers.partial and _once(parts, rows)
        if not (single or everything) and (own := (wanted & self._models_own) - self._apart):
            raise BadInput(
                f"output {min(own)!r} holds one model's answer, and several were chosen: "
                f"ask for {', '.join(sorted(self._apart))}"
            )
        own_names = [
            name for name in _shared(parts) if single and name in wanted & self._models_own
        ]
        tensors = {name: _in_row_order(parts, name, rows) for name in own_names}
        if wanted & self._apart and (self._defaults or not (single and everything)):
            for prefix, group in self._groups(parts, rows).items():
                for output in _shared(group):
                    if (name := apart(prefix, output)) in wanted:
                        tensors[name] = _in_row_order(group, output, rows)
        for name in sorted((wanted & self._defaults.keys()) - tensors.keys()):
            tensors[name] = self._filled(name, rows)
        return tensors

    def _groups(self, parts: Sequence[Answer], rows: int) -> Mapping[str, Sequence[Answer]]:
        """By the name that the caller chose, whoever answered for it. Failing that, by model."""
        by_name, by_model = defaultdict(list), defaultdict(list)
        for part in parts:
            by_name[part.source.name if part.source else part.model].append(part)
        groups = {}
        for name, group in by_name.items():
            if _once(group, rows) and any(
                apart(name, out) in self._apart for out in _shared(group)
            ):
                groups[name] = group
            else:
                for part in group:
                    by_model[name, part.model].append(part)
        return {**{model: group for (_, model), group in by_model.items()}, **groups}

    def _filled(self, name: str, rows: int) -> Array:
        dims = [max(1, int(size)) for size in self._declared[name]["dims"]]
        shape = [rows, *(dims if self._batching or self._whole else dims[1:])]
        return np.full(shape, self._defaults[name])


def _once(parts: Sequence[Answer], rows: int) -> bool:
    return sum(len(part.rows) for part in parts) == rows


def _shared(parts: Sequence[Answer]) -> list[str]:
    """The outputs that all of them have."""
    names = parts[0].outputs if parts else ()
    return [name for name in names if all(name in part.outputs for part in parts)]


def _in_row_order(parts: Sequence[Answer], output: str, rows: int) -> Array:
    if len(parts) == 1 and len(parts[0].rows) == rows:
        return parts[0].outputs[output]
    places = np.concatenate([part.rows for part in parts])
    pieces = [part.output(output) for part in parts]
    models = " and ".join(dict.fromkeys(repr(part.model) for part in parts))
    if not np.array_equal(np.sort(places), np.arange(rows)):
        raise RouterError(f"{models} did not answer each row once, so {output!r} is no one tensor")
    if len({(piece.dtype, piece.shape[1:]) for piece in pieces}) > 1:
        raise RouterError(f"the rows of {output!r} from {models} differ in type or shape")
    return np.concatenate(pieces)[np.argsort(places)]
