"""The array types that every layer passes around."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Tensors = Mapping[str, Array]


def bytes_tensor(*elements: bytes) -> Array:
    """A BYTES tensor. numpy's own bytes type would drop trailing zeros."""
    return np.array(elements, dtype=object)
