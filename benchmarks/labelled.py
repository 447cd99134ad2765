"""Labelled pages, and token F1 on them. docs/performance.md describes the layout."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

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


def labelled_pages(folder: Path) -> list[LabelledPage]:
    pages = [
        LabelledPage(
            labels.parent.name,
            labels.parent / page["image"],
            [item["text"] for item in page["items"]],
            [region["quad"] for region in page.get("ignore", ())],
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
        found = _bag(line["text"] for line in lines if _is_labelled(line, page))
        matched[page.group] += (expected & found).total()
        sizes[page.group] += expected.total() + found.total()
    return {group: 200 * matched[group] / max(1, size) for group, size in sizes.items()}


def _bag(texts: Iterable[str]) -> Counter[str]:
    """Words, and single Chinese or Japanese characters, less case and punctuation."""
    text = unicodedata.normalize("NFKC", "\n".join(texts)).casefold()
    return Counter(re.findall(r"[^\W_]+", _UNSPACED_SCRIPTS.sub(r" \1 ", text)))


def _is_labelled(line: Line, page: LabelledPage) -> bool:
    centre = np.mean(line["box"], axis=0)
    return not any(
        (np.min(region, axis=0) <= centre).all() and (centre <= np.max(region, axis=0)).all()
        for region in page.unlabelled
    )
