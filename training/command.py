"""The command line of a network that trains for a number of steps."""

import argparse
from pathlib import Path

import cv2
import torch

from training.script_classifier.sources import fetch


def start(description: str | None, output: Path, *, lines: int, steps: int) -> argparse.Namespace:
    """Read the arguments, which have these defaults, make the run repeatable, and fetch fonts."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sources", type=Path, help="a folder to keep the fonts in")
    parser.add_argument("--output", type=Path, default=output)
    parser.add_argument("--lines", type=int, default=lines)
    parser.add_argument("--steps", type=int, default=steps)
    arguments = parser.parse_args()
    torch.set_num_threads(1)  # so that the order of the sums does not depend on the machine
    torch.set_flush_denormal(True)
    cv2.setNumThreads(1)
    fetch(arguments.sources)
    return arguments
