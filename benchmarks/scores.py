"""Scores over sets of labelled pages."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from benchmarks.load import Line
from router_bls.ocr.compare.labels import LabelledPage, holding


def f1_by_group(pages: Sequence[LabelledPage], read: Sequence[Sequence[Line]]) -> dict[str, float]:
    matched: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for page, lines in zip(pages, read, strict=True):
        common, size = page.overlap((line["text"], line["box"]) for line in lines)
        matched[page.group] += common
        sizes[page.group] += size
    return {group: 200 * matched[group] / max(1, size) for group, size in sizes.items()}


def order_score(pages: Sequence[LabelledPage], read: Sequence[Sequence[Line]]) -> float:
    """Of each two lines in different blocks, how many in 100 come in the blocks' order."""
    scores = []
    for page, lines in zip(pages, read, strict=True):
        ranks = np.array([rank for line in lines for rank in holding(line["box"], page.blocks)[:1]])
        pairs = np.triu(np.sign(ranks[np.newaxis] - ranks[:, np.newaxis]))
        if pairs.any():
            scores.append(100 * np.sum(pairs > 0) / np.count_nonzero(pairs))
    return float(np.mean(scores)) if scores else float("nan")
