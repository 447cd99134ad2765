"""Fit the network to the samples."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from router_bls.ocr.networks.scripts import SCRIPTS, STRIP_HEIGHT, strips
from router_bls.ocr.networks.widths import WIDTHS
from router_bls.protocol.tensors import Array
from training.script_classifier.network import COLUMNS_A_STEP, Network
from training.script_classifier.samples import Lines, Sample, samples

_BATCH_COLUMNS = 6144
_PEAK_RATE = 1.2e-3
UNLABELLED = -100
_STEPS_A_ROUND = 1000
_RISING_STEPS, _FALLING_SHARE = 200, 0.5
_START = Path(__file__).with_name("start.onnx")


def train(lines: Lines, rounds: int, seed: int, checkpoint: Path) -> Network:
    """Goes on from `checkpoint`, if a run left one, and ends as that run would have."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = Network()
    network.start_from(_START)
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    parts, done, steps = (network, optimiser), 0, rounds * _STEPS_A_ROUND
    if checkpoint.exists():
        done, *states = torch.load(checkpoint)
        for part, state in zip(parts, states, strict=True):
            part.load_state_dict(state)
    for number in range(done, rounds):
        losses, batches = [], batches_of(samples(lines, f"{seed} {number}"), STRIP_HEIGHT)
        for step in range(number * _STEPS_A_ROUND, (number + 1) * _STEPS_A_ROUND):
            share = min((step + 1) / _RISING_STEPS, 1, (1 - step / steps) / _FALLING_SHARE)
            optimiser.param_groups[0]["lr"] = _PEAK_RATE * share
            losses.append(_step(network, optimiser, *next(batches)))
        unfinished = checkpoint.with_suffix("")
        torch.save([number + 1, *(part.state_dict() for part in parts)], unfinished)
        unfinished.replace(checkpoint)
        print(f"round {number + 1} of {rounds}: loss {np.mean(losses):.3f}", flush=True)
    return network


def _step(
    network: Network,
    optimiser: torch.optim.Optimizer,
    pixels: torch.Tensor,
    scripts: torch.Tensor,
    step_scripts: torch.Tensor,
    is_mixed: torch.Tensor,
) -> float:
    features = network.features(pixels)
    logits = network.summarise(features)
    line_loss = cross_entropy(logits[:, :-1], scripts)
    step_loss = cross_entropy(network.each_step(features)[:, :, 0], step_scripts)
    mixed_loss = binary_cross_entropy_with_logits(logits[:, -1], is_mixed.float())
    optimiser.zero_grad()
    (line_loss + step_loss + mixed_loss).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
    optimiser.step()
    return float(line_loss.item())


def batches_of(stream: Iterator[Sample], height: int) -> Iterator[list[torch.Tensor]]:
    """Strips of one width, with the script of each, that at each step, and whether it is mixed."""
    waiting: dict[int, list[tuple[Array, int, Array, bool]]] = defaultdict(list)
    for sample in stream:
        strip, *others = strips(sample.grey, height)
        if others:  # the label may be true of only one of them
            continue
        width = strip.shape[1]
        script, steps = SCRIPTS.index(sample.script), _step_scripts(sample, height, width)
        waiting[width].append((strip[np.newaxis], script, steps, sample.is_mixed))
        if len(waiting[width]) * width >= _BATCH_COLUMNS:
            parts = zip(*waiting.pop(width), strict=True)
            yield [torch.from_numpy(np.array(part)) for part in parts]


def _step_scripts(sample: Sample, height: int, width: int) -> Array:
    own = sample.grey.shape[1] * height / len(sample.grey)
    filled = (own if own < WIDTHS[0] else width) / COLUMNS_A_STEP  # a short strip is padded
    labels = np.full(width // COLUMNS_A_STEP, UNLABELLED)
    for start, end, script in sample.words:
        labels[round(start * filled) : round(end * filled)] = SCRIPTS.index(script)
    return labels
