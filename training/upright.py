"""Train the network that tells whether a line is upside down, and write it over the package's."""

import random

import numpy as np
import torch
from torch import nn

from router_bls.ocr.networks.upright import COLUMNS, GRAPH, ROWS, window
from training.command import start
from training.script_classifier.degrade import boxed, scanned
from training.script_classifier.samples import Lines, rendered

_LINES_A_STEP = 24  # each is shown both ways up
_WORD_COUNTS = (1, 1, 2, 2, 3, 4)


class Network(nn.Module):  # type: ignore[misc]
    """Each place along the line gives its own evidence, and these are added up."""

    def __init__(self) -> None:
        super().__init__()
        self.evidence = nn.Sequential(
            *_layer(1, 16, (4, 4), (2, 2), (1, 1)),
            *_layer(16, 32, (3, 3), (2, 2), (1, 1)),
            *_layer(32, 48, (3, 3), (2, 1), (1, 1)),
            *_layer(48, 64, (3, 3), (2, 2), (1, 1)),
            *_layer(64, 96, (2, 3), (1, 1), (0, 1)),
            nn.Conv2d(96, 1, 1),
        )

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        return self.evidence(windows).sum((1, 2, 3)) / 4


def _layer(inputs: int, outputs: int, *shape: tuple[int, int]) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, *shape, bias=False), nn.BatchNorm2d(outputs), nn.ReLU()]


def _batch(lines: Lines, rng: random.Random) -> tuple[torch.Tensor, torch.Tensor]:
    windows = []
    for _, line in rng.choices(lines, k=_LINES_A_STEP):
        count = min(rng.choice(_WORD_COUNTS), len(line.words))
        first = rng.randint(0, len(line.words) - count)
        ink, *_ = boxed(line.ink, line.words[first].left, line.words[first + count - 1].right, rng)
        grey = scanned(ink, rng, harsh=rng.random() < 0.1)
        windows += [window(grey), window(grey[::-1, ::-1])]
    is_upright = torch.tensor([1.0, 0.0]).repeat(_LINES_A_STEP)
    return torch.from_numpy(np.stack(windows)[:, np.newaxis]), is_upright


def train(lines: Lines, steps: int, rng: random.Random) -> Network:
    torch.manual_seed(rng.getrandbits(32))
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, total_steps=steps, pct_start=0.05, anneal_strategy="linear"
    )
    for _ in range(steps):
        windows, is_upright = _batch(lines, rng)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(network(windows), is_upright).backward()
        optimiser.step()
        schedule.step()
    return network.eval()  # type: ignore[no-any-return]


def accuracy(network: Network, lines: Lines, rng: random.Random) -> float:
    batches = (_batch(lines, rng) for _ in range(200))
    with torch.no_grad():
        return float(np.mean([(network(x) > 0) == is_upright for x, is_upright in batches]))


def main() -> None:
    arguments = start(__doc__, GRAPH, lines=20_000, steps=20_000)
    rng = random.Random(0)
    lines = rendered(arguments.sources, arguments.lines, 0, held_out=False)
    network = train(lines, arguments.steps, rng)
    example = (torch.zeros(2, 1, ROWS, COLUMNS),)
    axes = {"windows": {0: "lines"}}
    torch.onnx.export(
        network, example, arguments.output, input_names=["windows"], dynamic_axes=axes, dynamo=False
    )
    unseen = rendered(arguments.sources, 1500, 1, held_out=True)
    print(f"Right on {accuracy(network, unseen, rng):.1%} of crops in fonts that it has not seen")


if __name__ == "__main__":
    main()
