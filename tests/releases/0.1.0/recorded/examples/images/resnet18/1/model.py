"""timm's ResNet-18 in plain torch, since timm itself needs torchvision."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from router_bls.models import Array, BatchStage, Parameters, Tensors

NORM = "running_mean", "running_var", "weight", "bias"


class TritonPythonModel(BatchStage[Array]):
    def prepare(self) -> None:
        self.device = self.torch_device()
        self.saved = load_file(self.weights() / "model.safetensors", self.device)
        self.process_all([np.zeros((1, 3, 224, 224), np.float32)])

    def accept(self, inputs: Tensors, parameters: Parameters) -> Array:
        return inputs["PIXELS"]

    def process_all(self, accepted: Sequence[Array]) -> list[Tensors]:
        logits = self.forward(torch.from_numpy(np.concatenate(accepted)).to(self.device))
        parts = logits.softmax(dim=1).cpu().split(list(map(len, accepted)))
        return [{"PROBABILITIES": part.numpy()} for part in parts]

    def forward(self, x: Any) -> Any:
        x = functional.max_pool2d(self.layer(x, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for stage, index in product((1, 2, 3, 4), (0, 1)):
            at, stride = f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1
            change = self.layer(x, f"{at}.conv1", f"{at}.bn1", stride).relu()
            if stride > 1:
                x = self.layer(x, f"{at}.downsample.0", f"{at}.downsample.1", stride)
            x = (x + self.layer(change, f"{at}.conv2", f"{at}.bn2", 1)).relu()
        return functional.linear(x.mean(dim=(2, 3)), self.saved["fc.weight"], self.saved["fc.bias"])

    def layer(self, x: Any, convolution: str, norm: str, stride: int) -> Any:
        kernel = self.saved[f"{convolution}.weight"]
        x = functional.conv2d(x, kernel, None, stride, kernel.shape[-1] // 2)
        return functional.batch_norm(x, *(self.saved[f"{norm}.{part}"] for part in NORM))
