"""A classifier with none of our code. It fails on a negative X, and its version 2 on 13 too."""

import json

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.version = int(args["model_version"])

    def execute(self, requests):
        return [self.respond(request) for request in requests]

    def respond(self, request):
        x = pb_utils.get_input_tensor_by_name(request, "X").as_numpy()
        if (x < 0).any() or (self.version == 2 and (x == 13).any()):
            return pb_utils.InferenceResponse(error=pb_utils.TritonError("X is out of range"))
        given = json.loads(request.parameters())
        theirs = sorted(name for name in given if not name.startswith("router_bls_"))
        seen = json.dumps([request.request_id(), [[name, given[name]] for name in theirs]])
        sure = (x / 100).astype(np.float32)
        outputs = {
            "Y": x * self.version,
            "SCORES": np.hstack([sure, 0.75 * (1 - sure), 0.25 * (1 - sure)]),
            "CONFIDENCE": sure,
            "SEEN": np.full(x.shape, seen, object),
        }
        return pb_utils.InferenceResponse([pb_utils.Tensor(*item) for item in outputs.items()])
