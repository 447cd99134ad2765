"""Postprocessing that reads the packed answers."""

import json

import numpy as np

from router_bls.models import Stage, unpack


class TritonPythonModel(Stage):
    def prepare(self):
        pass

    def process(self, inputs, parameters):
        answers = [
            {
                "model": answer.model,
                "version": answer.version,
                "rows": answer.rows.tolist(),
                "Y": answer.outputs["Y"].tolist(),
            }
            for answer in unpack(inputs["ANSWERS"])
        ]
        answers.sort(key=lambda answer: (answer["model"], answer["version"]))
        return {"GATHERED": np.array([json.dumps(answers)], object)}
