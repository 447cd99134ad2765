"""Measure the script classifier on font families that it was not trained on."""

import argparse
import itertools
from collections import Counter, defaultdict
from functools import partial
from pathlib import Path

import cv2

from postprocess_ensemble.script import MIXED
from router_bls.ocr.engines.openvino_cpu import OpenVinoNetwork
from router_bls.ocr.networks.scripts import (
    BASE_SCRIPTS,
    GRAPH,
    SCRIPTS,
    ScriptClassifier,
    choose,
    likeliest,
)
from router_bls.protocol.tensors import Array
from training.script_classifier.samples import rendered, samples
from training.script_classifier.sources import fetch

_SEED = 1
_LINES, _SAMPLES = 6000, 30_000
_LONG = 5  # times as wide as high: about three words
_PAGE = 20  # lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", type=Path, help="a folder to keep the fonts in")
    parser.add_argument("--graph", type=Path, default=GRAPH)
    arguments = parser.parse_args()
    fetch(arguments.sources)
    classifier = ScriptClassifier(partial(OpenVinoNetwork, small_inputs=True), arguments.graph)
    lines = rendered(arguments.sources, _LINES, _SEED, held_out=True)
    scored = defaultdict(list)
    for grey, script, _, is_mixed, _ in itertools.islice(samples(lines, "held out"), _SAMPLES):
        [logits], _ = classifier.score_page([cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)])
        scored[MIXED if is_mixed else script].append((logits, grey.shape[1] >= _LONG * len(grey)))
    print("| script | crops | likeliest | long, alone | short, alone | on a page |")
    print("| --- " * 6 + "|")
    for script in filter(scored.__contains__, (*SCRIPTS, MIXED)):
        print(f"| {script} | {len(scored[script])} | {' | '.join(_row(script, scored[script]))} |")


def _row(script: str, scored: list[tuple[Array, bool]]) -> list[str]:
    """How often the script is named, and how often the choice leads to the right recogniser."""
    right = ("base",) if script in BASE_SCRIPTS else (script, f"maybe_{script}")
    lines = [logits for logits, _ in scored]
    pages = (choose(lines[start : start + _PAGE]) for start in range(0, len(lines), _PAGE))
    return [
        _share([MIXED if logits[-1] > 0 else likeliest(logits) for logits in lines], (script,)),
        _share([choose([logits])[0].choice for logits, is_long in scored if is_long], right),
        _share([choose([logits])[0].choice for logits, is_long in scored if not is_long], right),
        _share([line.choice for page in pages for line in page], right),
    ]


def _share(answers: list[str], right: tuple[str, ...]) -> str:
    counts = Counter(answers)
    return f"{sum(counts[answer] for answer in right) / len(answers):.2%}"


if __name__ == "__main__":
    main()
