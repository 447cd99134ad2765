"""A classifier that knows nothing of routers, and takes the liberties that Triton allows."""

import json
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils


class TritonPythonModel:
    def initialize(self, args):
        self.version = int(args["model_version"])
        self.scale = np.float32(Path(args["model_repository"], "scale.txt").read_text())
        settings = json.loads(args["model_config"])["parameters"]
        self.bias = np.float32(Path(settings["bias"]["string_value"]).read_text())
        self.shift = np.float32(Path(__file__).with_name("shift.txt").read_text())

    def execute(self, requests):
        return [self.respond(request) for request in requests]

    def respond(self, request):
        given = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
        x = given["X"]
        assert x.ndim == 1, "the config's reshape was not applied"
        if (x < 0).any():
            return pb_utils.InferenceResponse(error=pb_utils.TritonError("X is negative"))
        sent = json.loads(request.parameters())
        sent = {name: value for name, value in sent.items() if not name.startswith("router_bls_")}
        if request.timeout():
            sent["timeout"] = request.timeout()
        scores = np.float32([x, 3 - x, x * x]).T * self.scale + self.bias + self.shift
        outputs = {
            "P": scores,
            "head.P": scores[:, :1],
            "VERSION": np.full(len(x), self.version, np.int32),
            "CONFIDENCE": np.where(x == 0, np.nan, 0.5).astype(np.float32).reshape(-1, 1),
            "SEEN": np.full((len(x), 1), json.dumps(sent, sort_keys=True), object),
        }
        if "NOTE" in given:
            outputs["ECHO"] = given["NOTE"]
        if (x == 7).all():  # one for the whole request, whatever its rows
            outputs["head.P"] = scores[:1, :1]
        return pb_utils.InferenceResponse([pb_utils.Tensor(*item) for item in outputs.items()])
