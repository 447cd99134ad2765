"""What two routes made of the same files."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from typing import Any, NamedTuple

import numpy as np

from postprocess_ensemble.fuse import usual_floor
from router_bls.client import Client, Line, Result
from router_bls.ocr.compare.labels import Box, LabelledPage
from router_bls.protocol.answers import Answer, Answers
from router_bls.protocol.context import PROBE_PARAMETER
from router_bls.protocol.tensors import Array, bytes_tensor
from router_bls.tools.compare.asking import rows_to_models
from router_bls.tools.compare.conclusion import Evidence
from router_bls.tools.compare.differences import differ_in_spacing
from router_bls.tools.compare.judge import Judge
from router_bls.tools.compare.lineup import Contender
from router_bls.tools.compare.shares import Shares
from router_bls.tools.compare.unread import in_turn
from router_bls.tools.compare.verdict import Verdict

Spot = tuple[int, tuple[tuple[int, int], ...]]
"""A page's number and a box. Routes share the detector, so that is one line for them all."""


class Pass(NamedTuple):
    """One route's reading of one file, weak lines included."""

    result: Result
    seconds: float

    @classmethod
    def made(cls, client: Client, data: bytes, route: str, *, cache: bool) -> "Pass":
        started = time.perf_counter()
        result = client.ocr(
            data, models=route, min_confidence=0, cache=cache, parameters={PROBE_PARAMETER: True}
        )
        return cls(result, time.perf_counter() - started)

    @property
    def lines(self) -> dict[Spot, Line]:
        pages = enumerate(self.result.pages, 1)
        return {(number, tuple(line.box)): line for number, page in pages for line in page.lines}


def kept(lines: Mapping[Spot, Line]) -> dict[Spot, Line]:
    """As a caller gets them by default."""
    return {spot: line for spot, line in lines.items() if line.confidence >= usual_floor(line.text)}


def f1(labels: LabelledPage, lines: Mapping[Spot, Line]) -> float:
    found: list[tuple[str, Box]] = [(line.text, line.box) for line in kept(lines).values()]
    return labels.f1(found)


def length(spot: Spot) -> float:
    """In line heights, which is what the time to read it goes by."""
    sides = np.linalg.norm(np.subtract(spot[1][1::2], spot[1][0]), axis=1) + 1
    return float(sides.max() / sides.min())


def as_answers(lines: Sequence[Line | None], *, with_confidence: bool) -> Answers:
    """As a recogniser gives them. Where nothing was read, the text is empty."""
    outputs = {"TEXT": bytes_tensor(*(line.text.encode() if line else b"" for line in lines))}
    if with_confidence:
        outputs["CONFIDENCE"] = np.array([line.confidence if line else 0.0 for line in lines])
    return Answers((Answer("ocr", "latest", np.arange(len(lines)), outputs),))


class Pair(NamedTuple):
    spot: Spot
    a: Line | None
    b: Line | None

    @property
    def is_spacing(self) -> bool:
        return bool(self.a and self.b and differ_in_spacing(self.a.text, self.b.text))


@dataclass(frozen=True)
class Case:
    file: Path
    name: str
    labels: LabelledPage | None
    passes: Sequence[Pass]
    """A's and B's."""
    steps: Sequence[Sequence[Pass]]
    """For each of the two that is a cascade, every step's own."""
    pairs: Sequence[Pair]
    agreed: Array
    """For each pair."""

    def differences(self) -> Iterator[Pair]:
        return (pair for pair, agreed in zip(self.pairs, self.agreed, strict=True) if not agreed)


class Study:
    def __init__(
        self,
        client: Client,
        contenders: Sequence[Contender],
        judge: Judge,
        labels: Mapping[Path, LabelledPage],
    ) -> None:
        self._client, self._contenders, self._judge = client, contenders, judge
        self._labels = labels
        self.cases: list[Case] = []

    def add(self, file: Path, name: str) -> None:
        client, contenders, data = self._client, self._contenders, file.read_bytes()
        passes = in_turn(
            contenders, len(self.cases), lambda route: Pass.made(client, data, route, cache=False)
        )
        if firsts := [each.steps[0] for each in contenders if each.steps]:
            # Steps are timed on a page that is in the cache, so on reading alone.
            Pass.made(client, data, firsts[0], cache=True)
        steps = [
            [Pass.made(client, data, s, cache=True) for s in each.steps] for each in contenders
        ]
        a, b = (kept(each.lines) for each in passes)
        pairs = [Pair(spot, a.get(spot), b.get(spot)) for spot in {**a, **b}]
        is_asked = not self._judge.chosen.keys() <= {"TEXT"}
        agreed = self._judge.agreed(
            as_answers([pair.a for pair in pairs], with_confidence=is_asked),
            as_answers([pair.b for pair in pairs], with_confidence=is_asked),
        )
        labels = self._labels.get(file.resolve())
        self.cases.append(Case(file, name, labels, passes, steps, pairs, agreed))

    def summary(self, failures: Sequence[int]) -> dict[str, Any]:
        names, cases = [each.name for each in self._contenders], self.cases
        labelled = [(case, case.labels) for case in cases if case.labels]
        scores = [[f1(labels, c.passes[side].lines) for c, labels in labelled] for side in (0, 1)]
        lines = sum(len(case.pairs) for case in cases)
        differing = [pair for case in cases for pair in case.differences()]
        verdict = Verdict.of(scores[0], scores[1], names) if labelled else None
        seconds = [[case.passes[side].seconds for case in cases] for side in (0, 1)]
        shares = Shares.of([case.agreed for case in cases])
        evidence = Evidence(names, seconds, shares, verdict, len(labelled), "pages", failures)
        return {
            "files": len(cases),
            "labelled": len(labelled),
            "lines": lines,
            "differing": len(differing),
            "spacing": sum(pair.is_spacing for pair in differing),
            "agreement": 1 - len(differing) / max(1, lines),
            "routes": [
                {
                    "name": name,
                    **evidence.latency(side),
                    "rows": rows_to_models([case.passes[side].result.routing for case in cases]),
                    "f1": mean(scores[side]) if labelled else None,
                }
                for side, name in enumerate(names)
            ],
            "f1_difference": verdict and verdict.difference,
            "f1_interval": verdict and verdict.interval,
            **self._judge.figures(),
            **evidence.figures(),
        }
