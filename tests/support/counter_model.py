"""A stateful model: each slot remembers the numbers that it was sent."""

import json
import time

import numpy as np

from router_bls.models import BadInput, SessionStage


class TritonPythonModel(SessionStage):
    def prepare(self):
        self.fail = self.instance.folder.with_suffix(".fail")

    def begin(self):
        return []

    def step(self, state, inputs):
        if self.fail.exists():
            raise RuntimeError("broken")
        if (inputs["X"] < 0).any():
            raise BadInput("X is negative")
        time.sleep(0.002)
        state += inputs["X"].ravel().tolist()
        reply = {"model": self.instance.model, "instance": self.instance.name, "seen": state}
        return {"STATE": np.array([[json.dumps(reply)]], object)}
