"""The network: convolutions that see a few characters, then a summary of the whole line."""

from pathlib import Path

import torch
from torch import nn

from router_bls.ocr.networks.scripts import SCRIPTS, STRIP_HEIGHT

COLUMNS_A_STEP = 8
_FEATURES = 96

Pair = tuple[int, int]


def _layer(inputs: int, outputs: int, kernel: Pair, stride: Pair, padding: Pair) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.shapes = nn.Sequential(
            _layer(1, 16, (4, 4), (2, 2), (1, 1)),
            _layer(16, 32, (3, 3), (2, 2), (1, 1)),
            _layer(32, 48, (3, 3), (2, 1), (1, 1)),
            _layer(48, 64, (3, 3), (2, 2), (1, 1)),
            _layer(64, _FEATURES, (2, 3), (1, 1), (0, 1)),
        )
        self.context = _layer(_FEATURES, _FEATURES, (1, 3), (1, 1), (0, 1))
        # Only for training, where a label at every step teaches more than one for the line.
        self.each_step = nn.Conv2d(_FEATURES, len(SCRIPTS), 1)
        self.whole_line = nn.Sequential(
            nn.Linear(2 * _FEATURES, 128), nn.ReLU(), nn.Linear(128, len(SCRIPTS))
        )

    def features(self, strips: torch.Tensor) -> torch.Tensor:
        shapes = self.shapes(strips)
        return shapes + self.context(shapes)

    def summarise(self, features: torch.Tensor) -> torch.Tensor:
        """The mean gives the look of a line, and the maximum finds one foreign word in it."""
        return self.whole_line(torch.cat([features.mean((2, 3)), features.amax((2, 3))], dim=1))

    def forward(self, strips: torch.Tensor) -> torch.Tensor:
        return self.summarise(self.features(strips))

    def export(self, path: Path) -> None:
        torch.onnx.export(
            self.eval(),
            (torch.zeros(2, 1, STRIP_HEIGHT, 64),),
            path,
            input_names=["strips"],
            output_names=["logits"],
            dynamic_axes={"strips": {0: "lines", 3: "width"}, "logits": {0: "lines"}},
            opset_version=17,
            dynamo=False,
        )
