"""Two answers to the same rows, set side by side."""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from router_bls.protocol.tensors import Array, Tensors, is_float
from router_bls.routes.agreement.measures import Measure

Chosen = Mapping[str, Measure | None]
"""The outputs that a user chose to compare. None stands for the output's default measure."""

_ROUNDING = 0.02  # of a sum of probabilities in half precision
_MOST_TEXT_BYTES = 200_000

NORM = Measure("norm")
"""Only ever noted, beside a cosine: whether two vectors' lengths are within 10%."""


class Kind(Enum):
    """What an output holds for each row."""

    TEXT = auto()
    FLOATS = auto()
    INTEGERS = auto()
    ONE_FLOAT = auto()
    ONE_INTEGER = auto()


class Measured(NamedTuple):
    output: str
    measure: Measure
    is_judged: bool
    """Otherwise it is only counted, to show when another choice would suit the data better."""
    agreed: Array | None
    """For each row. None, if one side lacks the output."""


class Comparison(NamedTuple):
    measured: list[Measured]
    agreed: Array
    """For each row: whether it agrees on every output that is judged."""

    @property
    def is_missing_output(self) -> bool:
        return any(each.is_judged and each.agreed is None for each in self.measured)


def judged_by_default(kinds: Mapping[str, Kind]) -> set[str]:
    """All but the single numbers that are likely to be a score or a count, and not the answer."""
    if "TEXT" in kinds:  # a recogniser's optional outputs say where that is, or why there is none
        kinds = {name: kind for name, kind in kinds.items() if name not in ("WORDS", "NEEDS")}
    if Kind.TEXT in kinds.values():  # where texts are equal, counts of them are too
        aside = {Kind.ONE_FLOAT}
    elif Kind.FLOATS in kinds.values():
        aside = {Kind.ONE_FLOAT, Kind.ONE_INTEGER}
    else:
        return kinds.keys() - {"CONFIDENCE"} or set(kinds)
    return {name for name, kind in kinds.items() if kind not in aside}


def compare(
    ours: Tensors, theirs: Tensors, rows: int, chosen: Chosen, labelled: Collection[str] = ()
) -> Comparison:
    """Each tensor has an entry for each row. `labelled` are the outputs that have a label file."""
    kinds = {name: _kind_of(tensor) for name, tensor in ours.items()}
    judged, measured = set(chosen) or judged_by_default(kinds), []
    for name in sorted(judged - ours.keys()):
        measured.append(Measured(name, chosen[name] or Measure.of("exact"), True, None))
    for name, tensor in ours.items():
        default, *others = _fitting(tensor, is_labelled=name in labelled)
        first = chosen.get(name) or default
        for measure in dict.fromkeys([first, default, *others]):
            agreed = measure.agrees(tensor, theirs[name]) if name in theirs else None
            measured.append(Measured(name, measure, name in judged and measure is first, agreed))
        if name in judged and name in theirs and first.name == "cosine":
            measured.append(Measured(name, NORM, False, _have_like_norms(tensor, theirs[name])))
    all_agreed = np.full(rows, bool(judged))
    for each in measured:
        if each.is_judged:
            all_agreed &= False if each.agreed is None else each.agreed
    return Comparison(measured, all_agreed)


def _kind_of(tensor: Array) -> Kind:
    if tensor.dtype == object:
        return Kind.TEXT
    if tensor.size == len(tensor):
        return Kind.ONE_FLOAT if is_float(tensor) else Kind.ONE_INTEGER
    return Kind.FLOATS if is_float(tensor) else Kind.INTEGERS


def _fitting(tensor: Array, *, is_labelled: bool) -> list[Measure]:
    """The measures that could be meant for such a tensor, with the default first."""
    if tensor.dtype == object:  # what is very long is more likely a file, and dear to compare
        is_short = sum(map(len, tensor.flat)) <= _MOST_TEXT_BYTES
        return [Measure.of("exact"), *([Measure.of("text")] if is_short else [])]
    if _kind_of(tensor) is not Kind.FLOATS:
        return [Measure.of("tolerance" if is_float(tensor) else "exact")]
    names = ["cosine", "top_class"]
    return list(map(Measure.of, names[::-1] if is_labelled or _sums_to_one(tensor) else names))


def _have_like_norms(ours: Array, theirs: Array) -> Array:
    if object in (ours.dtype, theirs.dtype) or not (ours.size and theirs.size):
        return np.ones(len(ours), bool)
    with np.errstate(all="ignore"):
        a, b = (np.linalg.norm(t.astype(float).reshape(len(t), -1), axis=1) for t in (ours, theirs))
        return np.asarray(np.isclose(b, a, rtol=0.1))


def _sums_to_one(tensor: Array) -> bool:
    values = tensor.astype(float)
    return bool((values >= 0).all() and np.allclose(values.sum(axis=-1), 1, atol=_ROUNDING))
