"""Fit the network to the samples."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from router_bls.ocr.networks.scripts import SCRIPTS, STRIP_HEIGHT, strips
from router_bls.ocr.networks.widths import WIDTHS
from router_bls.protocol.tensors import Array
from training.script_classifier.network import COLUMNS_A_STEP, Network
from training.script_classifier.samples import Lines, Sample, samples

_BATCH_COLUMNS = 8192
_PEAK_RATE = 4e-3
_UNLABELLED = -100
_SETTLING_BATCHES = 200
_STEPS_A_ROUND = 1000
_ROUNDS_NOT_RUN = 2  # training stops this far before the rate would reach zero


def train(lines: Lines, rounds: int, seed: int, checkpoint: Path) -> Network:
    """Goes on from `checkpoint`, if a run left one, and ends as that run would have."""
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network: Network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    cycle = (rounds + _ROUNDS_NOT_RUN) * _STEPS_A_ROUND
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _PEAK_RATE, cycle, pct_start=0.05, anneal_strategy="linear"
    )
    parts = network, optimiser, schedule
    if checkpoint.exists():
        for part, state in zip(parts, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    for number in range(schedule.last_epoch // _STEPS_A_ROUND, rounds):
        losses = []
        for batch in itertools.islice(_batches(samples(lines, f"{seed} {number}")), _STEPS_A_ROUND):
            losses.append(_step(network, optimiser, *batch))
            schedule.step()
        torch.save([part.state_dict() for part in parts], unfinished := checkpoint.with_suffix(""))
        unfinished.replace(checkpoint)
        print(f"round {number + 1} of {rounds}: loss {np.mean(losses):.3f}", flush=True)
    return network


def settle(network: Network, lines: Lines) -> None:
    """A batch has one width, so the last few have left their own statistics in the norms."""
    batches = itertools.islice(_batches(samples(lines, "settling")), _SETTLING_BATCHES)
    torch.optim.swa_utils.update_bn(batches, network)


def _step(
    network: Network,
    optimiser: torch.optim.Optimizer,
    pixels: torch.Tensor,
    scripts: torch.Tensor,
    step_scripts: torch.Tensor,
) -> float:
    features = network.features(pixels)
    line_loss = cross_entropy(network.summarise(features), scripts)
    step_loss = cross_entropy(network.each_step(features)[:, :, 0], step_scripts)
    optimiser.zero_grad()
    (line_loss + step_loss).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
    optimiser.step()
    return float(line_loss.item())


def _batches(stream: Iterator[Sample]) -> Iterator[list[torch.Tensor]]:
    """Strips of one width, the script of each, and the script at each step along each."""
    waiting: dict[int, list[tuple[Array, int, Array]]] = defaultdict(list)
    for sample in stream:
        strip, *others = strips(sample.grey)
        if others:  # the label may be true of only one of them
            continue
        width = strip.shape[1]
        waiting[width].append(
            (strip[np.newaxis], SCRIPTS.index(sample.script), _step_scripts(sample, width))
        )
        if len(waiting[width]) * width >= _BATCH_COLUMNS:
            parts = zip(*waiting.pop(width), strict=True)
            yield [torch.from_numpy(np.array(part)) for part in parts]


def _step_scripts(sample: Sample, width: int) -> Array:
    own = sample.grey.shape[1] * STRIP_HEIGHT / len(sample.grey)
    filled = (own if own < WIDTHS[0] else width) / COLUMNS_A_STEP  # a short strip is padded
    labels = np.full(width // COLUMNS_A_STEP, _UNLABELLED)
    for start, end, script in sample.words:
        labels[round(start * filled) : round(end * filled)] = SCRIPTS.index(script)
    return labels
