"""What two routes made of the same files."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from router_bls.client import Client, Line, Result
from router_bls.ocr.compare.labels import Box, LabelledPage
from router_bls.tools.compare.lineup import Contender
from router_bls.tools.compare.verdict import Verdict

Spot = tuple[int, tuple[tuple[int, int], ...]]
"""A page's number and a box. Routes share the detector, so that is one line for them all."""

MIN_CONFIDENCE = 0.5


class Pass(NamedTuple):
    """One route's reading of one file, weak lines included."""

    result: Result
    seconds: float

    @classmethod
    def made(cls, client: Client, data: bytes, route: str, *, cache: bool) -> "Pass":
        started = time.perf_counter()
        result = client.ocr(data, models=route, min_confidence=0, cache=cache)
        return cls(result, time.perf_counter() - started)

    @property
    def lines(self) -> dict[Spot, Line]:
        pages = enumerate(self.result.pages, 1)
        return {(number, tuple(line.box)): line for number, page in pages for line in page.lines}


def kept(lines: Mapping[Spot, Line]) -> dict[Spot, Line]:
    """As a caller gets them by default."""
    return {spot: line for spot, line in lines.items() if line.confidence >= MIN_CONFIDENCE}


def f1(labels: LabelledPage, lines: Mapping[Spot, Line]) -> float:
    found: list[tuple[str, Box]] = [(line.text, line.box) for line in kept(lines).values()]
    return labels.f1(found)


@dataclass(frozen=True)
class Case:
    file: Path
    labels: LabelledPage | None
    passes: Sequence[Pass]
    """A's and B's."""
    steps: Sequence[Sequence[Pass]]
    """For each of the two that is a cascade, every step's own."""

    @classmethod
    def read(
        cls,
        client: Client,
        file: Path,
        labels: LabelledPage | None,
        contenders: Sequence[Contender],
        *,
        b_first: bool,
    ) -> "Case":
        data, turn = file.read_bytes(), -1 if b_first else 1
        passes = [Pass.made(client, data, each.models, cache=False) for each in contenders[::turn]]
        if firsts := [each.steps[0] for each in contenders if each.steps]:
            # Steps are timed on a page that is in the cache, so on reading alone.
            Pass.made(client, data, firsts[0], cache=True)
        steps = [
            [Pass.made(client, data, s, cache=True) for s in each.steps] for each in contenders
        ]
        return cls(file, labels, passes[::turn], steps)

    def pairs(self) -> Iterator[tuple[Spot, Line | None, Line | None]]:
        a, b = (kept(each.lines) for each in self.passes)
        return ((spot, a.get(spot), b.get(spot)) for spot in {**a, **b})

    def differences(self) -> Iterator[tuple[Spot, Line | None, Line | None]]:
        return ((spot, a, b) for spot, a, b in self.pairs() if not (a and b and a.text == b.text))


def summary(names: Sequence[str], cases: Sequence[Case]) -> dict[str, Any]:
    labelled = [(case, case.labels) for case in cases if case.labels]
    scores = [[f1(labels, case.passes[side].lines) for case, labels in labelled] for side in (0, 1)]
    lines = sum(len(list(case.pairs())) for case in cases)
    differing = sum(len(list(case.differences())) for case in cases)
    verdict = Verdict.of(scores[0], scores[1], names) if labelled else None
    return {
        "files": len(cases),
        "labelled": len(labelled),
        "lines": lines,
        "differing": differing,
        "agreement": 1 - differing / max(1, lines),
        "routes": [
            _figures(name, [case.passes[side] for case in cases], scores[side])
            for side, name in enumerate(names)
        ],
        "f1_difference": verdict and verdict.difference,
        "f1_interval": verdict and verdict.interval,
        "verdict": verdict.words if verdict else "no labels, so accuracy is unknown",
    }


def _figures(name: str, passes: Sequence[Pass], scores: Sequence[float]) -> dict[str, Any]:
    rows: Counter[str] = Counter()
    for call in (call for each in passes for call in each.result.routing.calls):
        rows[f"{call.model}:{call.version}"] += call.rows
    p50, p95 = np.percentile([1000 * each.seconds for each in passes], (50, 95)).tolist()
    mean_f1 = mean(scores) if scores else None
    return {"name": name, "p50_ms": p50, "p95_ms": p95, "rows": dict(rows), "f1": mean_f1}
