"""The network: convolutions that see a few characters, then a summary of the whole line."""

from pathlib import Path

import onnx
import torch
from onnx.numpy_helper import to_array
from torch import nn

from router_bls.ocr.networks.scripts import SCRIPTS, STRIP_HEIGHT

COLUMNS_A_STEP = 8
_FEATURES = 128

Pair = tuple[int, int]


def _layer(inputs: int, outputs: int, kernel: Pair, stride: Pair, padding: Pair) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


class Network(nn.Module):  # type: ignore[misc]
    """It gives the logits of `SCRIPTS`, and last the log odds that a line has a second script."""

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
        self.wider_context = _layer(_FEATURES, _FEATURES, (1, 3), (1, 1), (0, 1))
        # Only for training, where a label at every step teaches more than one for the line.
        self.each_step = nn.Conv2d(_FEATURES, len(SCRIPTS), 1)
        self.whole_line = nn.Sequential(
            nn.Linear(2 * _FEATURES, 128), nn.ReLU(), nn.Linear(128, len(SCRIPTS) + 1)
        )

    def features(self, strips: torch.Tensor) -> torch.Tensor:
        shapes = self.shapes(strips)
        near = shapes + self.context(shapes)
        return near + self.wider_context(near)

    def summarise(self, features: torch.Tensor) -> torch.Tensor:
        """The mean gives the look of a line, and the maximum finds one foreign word in it."""
        return self.whole_line(torch.cat([features.mean((2, 3)), features.amax((2, 3))], dim=1))

    def forward(self, strips: torch.Tensor) -> torch.Tensor:
        return self.summarise(self.features(strips))

    def start_from(self, path: Path) -> None:
        """Take over a narrower network of fewer scripts. What it lacks starts out faint."""
        graph = onnx.load(path).graph
        stored = {each.name: torch.tensor(to_array(each)) for each in graph.initializer}
        nodes = [node for node in graph.node if node.op_type in ("Conv", "Gemm")]
        hidden, _, last = self.whole_line
        layers = [*(layer[0] for layer in (*self.shapes, self.context)), hidden, last]
        with torch.no_grad():
            self.wider_context[0].weight *= 0.1
            for layer, node in zip(layers, nodes, strict=True):
                weight, bias = (stored[name] for name in node.input[1:])
                own = layer.weight
                if layer is hidden:  # its inputs are the means and then the maxima
                    own, weight = (each.unflatten(1, (2, -1)) for each in (own, weight))
                own[: len(weight)] *= 0.05
                own[tuple(map(slice, weight.shape))] = weight
                layer.bias[: len(bias)] = bias


def export(network: nn.Module, path: Path, height: int = STRIP_HEIGHT) -> None:
    torch.onnx.export(
        network.eval(),
        (torch.zeros(2, 1, height, 64),),
        path,
        input_names=["strips"],
        output_names=["logits"],
        dynamic_axes={"strips": {0: "lines", 3: "width"}, "logits": {0: "lines"}},
        opset_version=17,
        dynamo=False,
    )
