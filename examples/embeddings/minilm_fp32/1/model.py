"""all-MiniLM-L6-v2 on ONNX Runtime: one vector of length 1 for each row of tokens."""

import os

import numpy as np

from router_bls.models import Array, BadInput, Parameters, Stage, Tensors

POSITIONS, VOCABULARY = 512, 30_522


class TritonPythonModel(Stage):
    def prepare(self) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        graph = self.weights() / self.instance.setting("graph")
        self.network = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.embed(np.zeros(8, np.int32))

    def process(self, inputs: Tensors, parameters: Parameters) -> Tensors:
        ids, lengths = inputs["IDS"], inputs["LENGTH"].ravel()
        if lengths.min() < 1 or lengths.max() > min(ids.shape[1], POSITIONS):
            raise BadInput(f"each LENGTH must be from 1 to {POSITIONS}, and within its row of IDS")
        texts = [row[:length] for row, length in zip(ids, lengths, strict=True)]
        if any(text.min() < 0 or text.max() >= VOCABULARY for text in texts):
            raise BadInput("IDS holds a token that is not in the vocabulary")
        return {"EMBEDDING": np.stack([self.embed(text) for text in texts])}

    def embed(self, text: Array) -> Array:
        """One text at a time, with no padding.

        The int8 graph picks its scales from the whole tensor that it is given, so in a batch a
        text's vector would change with the other texts, and even with its own padding.
        """
        ids = text.astype(np.int64)[np.newaxis]
        feed = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        [tokens] = self.network.run(["last_hidden_state"], feed)
        mean = tokens[0].mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean))
