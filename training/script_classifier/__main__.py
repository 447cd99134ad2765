"""Train the script classifier, and write it over the one in the package."""

import argparse
from pathlib import Path

import cv2
import torch

from router_bls.ocr.networks.scripts import GRAPH
from training.script_classifier.network import export
from training.script_classifier.samples import rendered
from training.script_classifier.sources import fetch
from training.script_classifier.train import train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a folder to keep the fonts in")
    parser.add_argument("--output", type=Path, default=GRAPH)
    parser.add_argument("--lines", type=int, default=40_000)
    parser.add_argument("--rounds", type=int, default=20, help="of a thousand steps each")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    # With one thread, the order of the sums does not depend on the number of cores.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    fetch(arguments.sources)
    lines = rendered(arguments.sources, arguments.lines, arguments.seed, held_out=False)
    checkpoint = arguments.output.with_suffix(".unfinished.pt")
    network = train(lines, arguments.rounds, arguments.seed, checkpoint)
    export(network, arguments.output)
    checkpoint.unlink()


if __name__ == "__main__":
    main()
