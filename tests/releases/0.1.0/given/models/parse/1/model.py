"""Preprocessing that uses a setting, weights from the hub, and each reader of parameters."""

import json

import numpy as np

from router_bls.models import BadInput, Stage


class TritonPythonModel(Stage):
    def prepare(self):
        self.base = int(self.instance.setting("base"))
        self.files = sorted(path.name for path in self.weights().iterdir() if path.is_file())

    def process(self, inputs, parameters):
        if not all(text.isdigit() for text in inputs["TEXT"]):
            raise BadInput("TEXT must hold digits")
        read = {
            "text": parameters.text("note"),
            "number": parameters.number("share", low=0, high=1),
            "whole": parameters.whole("count", 1, 9),
            "flag": parameters.flag("loud", default=False),
            "unset": self.instance.setting("unset"),
            "weights": self.files,
        }
        return {
            "X": np.array([[int(text, self.base)] for text in inputs["TEXT"]], np.int32),
            "READ": np.array([json.dumps(read)], object),
        }
