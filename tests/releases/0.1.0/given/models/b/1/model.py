"""A classifier that takes as long for a batch as for a row, so `tune` has something to find."""

import time

import numpy as np

from router_bls.models import Array, BadInput, BatchStage, Parameters, Tensors


class TritonPythonModel(BatchStage[Array]):
    def prepare(self) -> None:
        self.scores = np.array([0.125, 0.25, 0.625], np.float32)

    def accept(self, inputs: Tensors, parameters: Parameters) -> Array:
        if (inputs["X"] < 0).any():
            raise BadInput("X is negative")
        return inputs["X"]

    def process_all(self, accepted):
        time.sleep(0.03)
        return [{"Y": x * 10, "SCORES": np.tile(self.scores, (len(x), 1))} for x in accepted]
