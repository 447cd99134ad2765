"""Counts up to X, a response for each number. Files in its repository make it pause or fail."""

import threading
import time
from pathlib import Path

import numpy as np
import triton_python_backend_utils as pb_utils

FINAL = 1


class TritonPythonModel:
    def initialize(self, args):
        self.name, self.folder = args["model_name"], Path(args["model_repository"])

    def execute(self, requests):
        for request in requests:
            count = request.inputs()[0].as_numpy().item()
            threading.Thread(target=self.count, args=(request.get_response_sender(), count)).start()

    def at(self, fault, number):
        marker = self.folder.with_suffix(f".{fault}")
        try:
            return marker.read_text() == str(number)
        except FileNotFoundError:
            return False

    def count(self, sender, count):
        for number in range(count):
            while self.at("hang", number) and not sender.is_cancelled():
                time.sleep(0.01)
            if sender.is_cancelled():
                self.folder.with_suffix(".cancelled").touch()
                break
            if self.at("fail", number):
                sender.send(pb_utils.InferenceResponse(error=pb_utils.TritonError("broken")), FINAL)
                return
            if self.at("slow", "all"):
                time.sleep(0.3)
            outputs = {"N": np.array([number], np.int32), "BY": np.array([self.name], object)}
            sender.send(pb_utils.InferenceResponse([pb_utils.Tensor(*o) for o in outputs.items()]))
        sender.send(flags=FINAL)
