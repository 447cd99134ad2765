"""Answers only once there is a file `stuck.free` beside its folder."""

import time
from pathlib import Path

import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.free = Path(args["model_repository"]).with_suffix(".free")

    def execute(self, requests):
        while not self.free.exists():
            time.sleep(0.05)
        tensors = (pb_utils.Tensor("Y", request.inputs()[0].as_numpy()) for request in requests)
        return [pb_utils.InferenceResponse([tensor]) for tensor in tensors]
