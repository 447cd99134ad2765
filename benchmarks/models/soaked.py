"""Answers with its input and its own number, so that a mixed-up answer shows."""

import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import triton_python_backend_utils as pb_utils

NUMBERS = {"small": 1, "large": 2, "flaky": 3, "slow": 4}


class TritonPythonModel:
    def initialize(self, args: Mapping[str, str]) -> None:
        self.name = args["model_name"]
        self.hold = Path(args["model_repository"]).with_suffix(".hold")

    def execute(self, requests: Sequence[Any]) -> list[Any]:
        if self.name == "slow":
            time.sleep(0.15)
            while self.hold.exists():
                time.sleep(0.01)
        return [self.respond(request.inputs()[0].as_numpy()) for request in requests]

    def respond(self, x: Any) -> Any:
        """A row's last value tells `flaky` how to spoil its answer."""
        y, confidence = 8 * x + NUMBERS[self.name], (x[:, :1] % 10 / 10).astype(np.float32)
        outputs = {"Y": y, "CONFIDENCE": confidence}
        match x[:, -1].max() if self.name == "flaky" else 0:
            case 1:
                outputs["Y"] = y[1:]
            case 2:
                outputs["Y"] = np.concatenate([y, y])
            case 3:
                del outputs["Y"]
            case 4:  # also for the rows of a merged call that asked for another fault
                confidence[x[:, -1] > 0] = np.nan
            case 5:
                return pb_utils.InferenceResponse(error=pb_utils.TritonError("it was told to fail"))
        return pb_utils.InferenceResponse([pb_utils.Tensor(*each) for each in outputs.items()])
