"""The bases of models that compute: tensors in, tensors out, and each request's error its own."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Generic, TypeVar

import triton_python_backend_utils as pb_utils

from router_bls.backend import wire
from router_bls.backend.instance import Instance
from router_bls.backend.torch_device import torch_device
from router_bls.protocol.errors import Late
from router_bls.protocol.parameters import Parameters
from router_bls.protocol.tensors import Tensors
from router_bls.weights.folder import weights_folder
from router_bls.weights.manifest import Manifest

Work = TypeVar("Work")


class Loaded(ABC):
    """A model with something to load."""

    def initialize(self, args: Mapping[str, str]) -> None:
        self.instance = Instance(args)
        with wire.loading():
            self.prepare()

    @abstractmethod
    def prepare(self) -> None:
        """Load and warm up. Triton reports the model ready only after this."""

    def weights(self) -> Path:
        """The folder of the weights that this version's `weights.yaml` names."""
        return Manifest.read(self.instance.version_folder).located(weights_folder()).require().path

    def torch_device(self) -> str:
        """The GPU that Triton gave this instance, or the CPU with its threads sized to fit."""
        return torch_device(self.instance.gpu, self.instance.warn_of_fallback)


class BatchStage(Loaded, Generic[Work]):
    """Checks each request alone, then computes on the good ones together."""

    def execute(
        self, requests: Sequence[pb_utils.InferenceRequest]
    ) -> list[pb_utils.InferenceResponse]:
        responses, accepted = {}, {}
        for index, request in enumerate(requests):
            try:
                inputs = wire.arrays(request.inputs())
                accepted[index] = self.accept(inputs, wire.parameters_of(request))
            except Exception as error:
                responses[index] = wire.failure(error)
        try:
            results = self.process_all(list(accepted.values())) if accepted else []
            responses.update(zip(accepted, map(wire.success, results), strict=True))
        except Exception as error:
            responses.update({index: wire.failure(error) for index in accepted})
        return [responses[index] for index in range(len(requests))]

    @abstractmethod
    def accept(self, inputs: Tensors, parameters: Parameters) -> Work: ...

    @abstractmethod
    def process_all(self, accepted: Sequence[Work]) -> Sequence[Tensors]: ...

    def skip_if_late(self, parameters: Parameters) -> None:
        """Spend nothing on a request whose caller can no longer use the answer."""
        if time.monotonic() > parameters.inherited_due():
            raise Late(f"the request's deadline passed before {self.instance.model!r} could start")


class Stage(BatchStage[Tensors]):
    """Computes on one request at a time."""

    @abstractmethod
    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors: ...

    def accept(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        return self.process(inputs, parameters)

    def process_all(self, accepted: Sequence[Tensors]) -> Sequence[Tensors]:
        return accepted
