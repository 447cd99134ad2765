"""The array types that every layer passes around."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
"""A tensor. One of Triton's BYTES type has the dtype `object`, and holds `bytes`."""
Tensors = Mapping[str, Array]
"""Tensors by name."""


class Format(NamedTuple):
    """What a config declares of a tensor. Triton holds no Python model's answer to it."""

    dtype: np.dtype[Any] | None
    shapes: tuple[tuple[int, ...], ...]
    """It may have any of these, where -1 is any size. With none, it may have any shape."""

    def misfit(self, tensor: Array) -> str:
        """How the tensor differs, as in "float64 and not float32". Empty if it fits."""
        if self.dtype is not None and tensor.dtype != self.dtype:
            return f"{_type_name(tensor.dtype)} and not {_type_name(self.dtype)}"
        if not self.shapes or _is_among(tensor.shape, self.shapes):
            return ""
        return f"{list(tensor.shape)} and not {list(self.shapes[0])}"

    @classmethod
    def declared(cls, output: Mapping[str, Any], *, batching: bool) -> "Format":
        """From the config that Triton gives a model."""
        shape = (-1,) * batching + tuple(map(int, output["dims"]))
        return cls(numpy_type(output["data_type"]), (shape,))


@lru_cache(4096)
def _is_among(found: tuple[int, ...], shapes: tuple[tuple[int, ...], ...]) -> bool:
    alike = (zip(shape, found, strict=True) for shape in shapes if len(shape) == len(found))
    return any(all(size in (-1, has) for size, has in sizes) for sizes in alike)


def _type_name(kind: np.dtype[Any]) -> str:
    return "text" if kind.kind == "O" else kind.name


def bytes_tensor(*elements: bytes) -> Array:
    """A BYTES tensor. numpy's own bytes type would drop trailing zeros."""
    return np.array(elements, dtype=object)


def bytes_column(rows: Iterable[bytes]) -> Array:
    """A BYTES tensor with one element in each row."""
    return bytes_tensor(*rows).reshape(-1, 1)


def blank(shape: Sequence[int], kind: np.dtype[Any]) -> Array:
    """Zeros, or empty texts."""
    return np.full(shape, b"", kind) if kind.kind == "O" else np.zeros(shape, kind)


def bfloat16() -> np.dtype[Any]:
    import ml_dtypes  # a bundle holds it only where a model has such a tensor

    return np.dtype(ml_dtypes.bfloat16)


def is_bfloat16(tensor: Array) -> bool:
    return tensor.dtype.type.__name__ == "bfloat16"


def is_float(tensor: Array) -> bool:
    return tensor.dtype.kind == "f" or is_bfloat16(tensor)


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
    return bfloat16() if name == "bf16" else np.dtype(name.replace("fp", "float"))


def softmax(logits: Array) -> Array:
    """Over the last dimension."""
    powers: Array = np.exp(logits - logits.max(axis=-1, keepdims=True))
    powers /= powers.sum(axis=-1, keepdims=True)
    return powers
