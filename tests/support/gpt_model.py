"""Continues a prompt, a response for each token. A file in its repository holds back the last."""

import json
import time
from pathlib import Path

import numpy as np
import torch
import triton_python_backend_utils as pb_utils
from transformers import AutoModelForCausalLM, AutoTokenizer

FINAL = 1


class TritonPythonModel:
    def initialize(self, args):
        weights = json.loads(args["model_config"])["parameters"]["weights"]["string_value"]
        self.folder = Path(args["model_repository"])
        self.tokeniser = AutoTokenizer.from_pretrained(weights)
        self.network = AutoModelForCausalLM.from_pretrained(weights)
        torch.set_num_threads(1)

    def execute(self, requests):
        for request in requests:
            inputs = {tensor.name(): tensor.as_numpy().item() for tensor in request.inputs()}
            sender = request.get_response_sender()
            for token in self.tokens(inputs["PROMPT"].decode(), inputs["COUNT"]):
                text = np.array([self.tokeniser.decode(token).encode()], object)
                sender.send(pb_utils.InferenceResponse([pb_utils.Tensor("TOKEN", text)]))
            sender.send(flags=FINAL)

    @torch.inference_mode()
    def tokens(self, prompt, count):
        ids, cache = self.tokeniser(prompt, return_tensors="pt").input_ids, None
        for number in range(1, count + 1):
            while number == count and self.folder.with_suffix(".hang").exists():
                time.sleep(0.01)
            step = self.network(ids, past_key_values=cache)
            ids, cache = step.logits[:, -1:].argmax(dim=-1), step.past_key_values
            self.folder.with_suffix(".made").write_text(str(number))
            yield ids.item()
