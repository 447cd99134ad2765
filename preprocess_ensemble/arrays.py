"""The array type of this package. Pixels are uint8 BGR; boxes are float32 `[N,4,2]`."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
