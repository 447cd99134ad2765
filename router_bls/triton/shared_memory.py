"""/dev/shm, through which Triton hands every tensor to a Python model and takes its answer back.

Each instance has a region there, which grows when a request does not fit, and never shrinks.
"""

import math
import shutil
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from tritonclient.grpc.model_config_pb2 import DataType

from router_bls.protocol.errors import SetupError
from router_bls.protocol.tensors import numpy_type
from router_bls.triton.repository import Repository

FOLDER = Path("/dev/shm")
REGION_BYTES = 1 << 20
"""A region's size at first, and the step by which it grows."""


class Space(NamedTuple):
    total: float
    free: float


def space() -> Space:
    """In bytes."""
    total, _, free = shutil.disk_usage(FOLDER)
    return Space(total, free) if total else Space(math.inf, math.inf)  # mounted with no limit


def least_for(repository: Repository, left_out: Collection[str] = ()) -> int:
    """The bytes that let each instance of a Python model take the smallest request it allows."""
    needed = 0
    for model, config in repository.configs().items():
        if config.proto.backend == "python" and model not in left_out:
            inputs = sum(_smallest(tensor) for tensor in config.proto.input if not tensor.optional)
            output = max(map(_smallest, config.proto.output), default=0)
            instances = sum(max(1, group.count) for group in config.proto.instance_group)
            needed += max(1, instances) * max(REGION_BYTES, inputs + output)
    return needed


def require(needed: int, available: float, by: str) -> None:
    if available < needed:
        raise SetupError(
            f"{by} needs at least {needed / 1e6:,.0f} MB of shared memory, and {FOLDER} offers "
            f"{available / 1e6:,.0f} MB: give Docker `--shm-size {math.ceil(needed / 1e9) + 1}g`, "
            f"or mount a larger {FOLDER}."
        )


def _smallest(tensor: Any) -> int:
    """The bytes of one row, with each size that may vary at 1."""
    if tensor.data_type == DataType.Value("TYPE_INVALID"):  # left for Triton to fill in or refuse
        return 0
    element = numpy_type(DataType.Name(tensor.data_type)).itemsize
    return element * math.prod(max(1, int(size)) for size in tensor.dims)
