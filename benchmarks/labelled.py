"""Labelled pages, and scores on them. docs/performance.md describes the layout."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.load import Line
from router_bls.errors import SetupError

_UNSPACED_SCRIPTS = re.compile("([\u3040-\u30ff\u3400-\u9fff])")


@dataclass(frozen=True)
class LabelledPage:
    group: str
    file: Path
    texts: list[str]
    unlabelled: list[list[list[float]]]
    """Regions that the labels leave out."""
    blocks: list[list[list[float]]]
    """In reading order, where the labels give one."""


def labelled_pages(folder: Path) -> list[LabelledPage]:
    pages = [
        LabelledPage(
            labels.parent.name,
            labels.parent / page["image"],
            [item["text"] for item in page["items"]],
            [region["quad"] for region in page.get("ignore", ())],
            [
                item["quad"]
                for item in sorted(filter(_has_order, page["items"]), key=itemgetter("order"))
            ],
        )
        for labels in sorted(folder.absolute().rglob("labels.jsonl"))
        for page in map(json.loads, filter(bytes.strip, labels.read_bytes().splitlines()))
    ]
    if not pages:
        raise SetupError(f"There is no labels.jsonl with pages under {folder}.")
    return pages


def f1_by_group(pages: Sequence[LabelledPage], read: Sequence[Sequence[Line]]) -> dict[str, float]:
    matched: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    for page, lines in zip(pages, read, strict=True):
        expected = _bag(page.texts)
        found = _bag(line["text"] for line in lines if not _holding(line, page.unlabelled))
        matched[page.group] += (expected & found).total()
        sizes[page.group] += expected.total() + found.total()
    return {group: 200 * matched[group] / max(1, size) for group, size in sizes.items()}


def _bag(texts: Iterable[str]) -> Counter[str]:
    """Words, and single Chinese or Japanese characters, less case and punctuation."""
    text = unicodedata.normalize("NFKC", "\n".join(texts)).casefold()
    return Counter(re.findall(r"[^\W_]+", _UNSPACED_SCRIPTS.sub(r" \1 ", text)))


def order_score(pages: Sequence[LabelledPage], read: Sequence[Sequence[Line]]) -> float:
    """Of each two lines in different blocks, how many in 100 come in the blocks' order."""
    scores = []
    for page, lines in zip(pages, read, strict=True):
        ranks = np.array([rank for line in lines for rank in _holding(line, page.blocks)[:1]])
        pairs = np.triu(np.sign(ranks[np.newaxis] - ranks[:, np.newaxis]))
        if pairs.any():
            scores.append(100 * np.sum(pairs > 0) / np.count_nonzero(pairs))
    return float(np.mean(scores)) if scores else float("nan")


def _has_order(item: dict[str, Any]) -> bool:
    return item.get("order") is not None


def _holding(line: Line, regions: Sequence[list[list[float]]]) -> list[int]:
    centre = np.mean(line["box"], axis=0)
    return [
        index
        for index, region in enumerate(regions)
        if (np.min(region, axis=0) <= centre).all() and (centre <= np.max(region, axis=0)).all()
    ]
