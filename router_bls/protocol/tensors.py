"""The array types that every layer passes around."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A tensor. One of Triton's BYTES type has the dtype `object`, and holds `bytes`."""
Tensors = Mapping[str, Array]
"""Tensors by name."""

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def bytes_tensor(*elements: bytes) -> Array:
    """A BYTES tensor. numpy's own bytes type would drop trailing zeros."""
    return np.array(elements, dtype=object)


def bytes_column(rows: Iterable[bytes]) -> Array:
    """A BYTES tensor with one element in each row."""
    return bytes_tensor(*rows).reshape(-1, 1)


def blank(shape: Sequence[int], kind: np.dtype[Any]) -> Array:
    """Zeros, or empty texts."""
    return np.full(shape, b"", kind) if kind.kind == "O" else np.zeros(shape, kind)


def is_float(tensor: Array) -> bool:
    return tensor.dtype.kind == "f" or tensor.dtype == BFLOAT16


def size_of(tensors: Tensors) -> int:
    return sum(sum(map(len, t.flat)) if t.dtype == object else t.nbytes for t in tensors.values())


def as_one_row(tensors: Tensors) -> Tensors:
    return {name: tensor[np.newaxis] for name, tensor in tensors.items()}


def from_one_row(tensors: Tensors) -> Tensors:
    return {name: tensor[0, ...] for name, tensor in tensors.items()}


def numpy_type(data_type: str) -> np.dtype[Any]:
    """From a datatype as a config or the protocol writes it, such as TYPE_FP32 or BYTES."""
    name = data_type.removeprefix("TYPE_").lower()
    if name in ("string", "bytes"):
        return np.dtype(object)
    return BFLOAT16 if name == "bf16" else np.dtype(name.replace("fp", "float"))


def softmax(logits: Array) -> Array:
    """Over the last dimension."""
    powers: Array = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers
