"""Gives each input `x` back as `x_out`, and its own name as `BY`, with none of our code."""

import json

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.name = args["model_name"]
        self.batching = json.loads(args["model_config"])["max_batch_size"] > 0

    def execute(self, requests):
        return [self.respond(request.inputs()) for request in requests]

    def respond(self, inputs):
        outputs = [
            pb_utils.Tensor.from_dlpack(f"{tensor.name()}_out", tensor.to_dlpack())
            if tensor.name() == "BF16"
            else pb_utils.Tensor(f"{tensor.name()}_out", tensor.as_numpy())
            for tensor in inputs
        ]
        by = np.full((inputs[0].shape()[0], 1) if self.batching else 1, self.name, object)
        return pb_utils.InferenceResponse([*outputs, pb_utils.Tensor("BY", by)])
