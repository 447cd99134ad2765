"""Fit the network to the samples."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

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
_REPORT_EVERY = 250


def train(lines: Lines, steps: int, seed: int) -> Network:
    torch.manual_seed(seed)
    torch.set_flush_denormal(True)
    network = Network().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.03, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, _PEAK_RATE, total_steps=steps, pct_start=0.05, anneal_strategy="linear"
    )
    batches, losses = _batches(samples(lines, seed)), []
    for step, (pixels, scripts, step_scripts) in enumerate(itertools.islice(batches, steps), 1):
        features = network.features(pixels)
        line_loss = cross_entropy(network.summarise(features), scripts)
        step_loss = cross_entropy(network.each_step(features)[:, :, 0], step_scripts)
        optimiser.zero_grad()
        (line_loss + step_loss).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2, foreach=True)
        optimiser.step()
        schedule.step()
        losses.append(line_loss.item())
        if step % _REPORT_EVERY == 0:
            print(
                f"step {step} of {steps}: loss {np.mean(losses[-_REPORT_EVERY:]):.3f}", flush=True
            )
    # A batch has one width, so the last few would leave their own statistics in the norms.
    settling = (pixels for pixels, _, _ in itertools.islice(batches, _SETTLING_BATCHES))
    torch.optim.swa_utils.update_bn(settling, network)
    return network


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
