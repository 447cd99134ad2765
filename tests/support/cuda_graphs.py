"""What a CUDA graph does and forbids, imitated on devices that every machine has."""

from typing import ClassVar

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


def _tensors(values):
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


class NoTransfers(TorchDispatchMode):
    """For the `meta` device, which has no values to read: nothing may reach it from the host."""

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        devices = {each.device.type for each in _tensors([args, kwargs, result])}
        assert len(devices) <= 1, f"{function} crosses between the host and the device"
        return result


class RecordedGraph(TorchDispatchMode):
    """In the place of `torch.cuda.CUDAGraph`: it repeats its kernels on the very same tensors.

    As in CUDA, a capture computes nothing, and a replay spoils what others in its pool gave.
    """

    made: ClassVar[list["RecordedGraph"]] = []

    def __init__(self):
        super().__init__()
        self.kernels, self.replays = [], 0
        self.made.append(self)

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        read = {each.untyped_storage().data_ptr() for each in _tensors([args, kwargs])}
        written = [t for t in _tensors(result) if t.untyped_storage().data_ptr() not in read]
        if written:
            self.kernels.append((function, args, kwargs or {}, written))
        return result

    def capture_begin(self, pool, capture_error_mode):
        self._pool = [] if pool is None else pool
        self._pool.append(self)
        self.__enter__()

    def capture_end(self):
        self.__exit__(None, None, None)
        self._spoil()

    def pool(self):
        return self._pool

    def replay(self):
        self.replays += 1
        for graph in self._pool:
            graph._spoil()
        for function, args, kwargs, written in self.kernels:
            for target, value in zip(written, _tensors(function(*args, **kwargs)), strict=True):
                target.copy_(value)

    def _spoil(self):
        for *_, written in self.kernels:
            for tensor in written:
                tensor.fill_(77)
