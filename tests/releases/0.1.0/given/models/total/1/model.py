"""Adds up a session's numbers. It has one slot, so a session that is left open shows."""

import numpy as np

from router_bls.models import SessionStage


class TritonPythonModel(SessionStage[list[int]]):
    def prepare(self):
        pass

    def begin(self):
        return []

    def step(self, state, inputs):
        state += inputs["X"].ravel().tolist()
        return {"TOTAL": np.array([[sum(state)]], np.int32)}
