"""The shared memory that a repository's models need before they can take any request."""

import math
from collections.abc import Collection
from typing import Any

from tritonclient.grpc.model_config_pb2 import DataType

from router_bls.protocol.tensors import numpy_type
from router_bls.triton.repository import Repository
from router_bls.triton.shared_memory import REGION_BYTES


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


def _smallest(tensor: Any) -> int:
    """The bytes of one row, with each size that may vary at 1."""
    if tensor.data_type == DataType.Value("TYPE_INVALID"):  # left for Triton to fill in or refuse
        return 0
    element = numpy_type(DataType.Name(tensor.data_type)).itemsize
    return element * math.prod(max(1, int(size)) for size in tensor.dims)
