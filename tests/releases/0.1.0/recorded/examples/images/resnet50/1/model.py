from collections.abc import Sequence

import numpy as np
import torch

from router_bls.models import Array, BatchStage, Parameters, Tensors


class TritonPythonModel(BatchStage[Array]):
    def prepare(self) -> None:
        from transformers import ResNetForImageClassification

        self.device = self.torch_device()
        self.network = ResNetForImageClassification.from_pretrained(self.weights()).to(self.device)
        self.process_all([np.zeros((1, 3, 224, 224), np.float32)])

    def accept(self, inputs: Tensors, parameters: Parameters) -> Array:
        return inputs["PIXELS"]

    def process_all(self, accepted: Sequence[Array]) -> list[Tensors]:
        with torch.inference_mode():
            logits = self.network(torch.from_numpy(np.concatenate(accepted)).to(self.device)).logits
        parts = logits.softmax(dim=1).cpu().split([len(pixels) for pixels in accepted])
        return [{"PROBABILITIES": part.numpy()} for part in parts]
