"""`scripts/bench words`: how many labelled words have one of ours, with its text and its box."""

from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from pydantic import BaseModel

from benchmarks.measure import ocr_server, print_table
from router_bls.cli.common import WeightsOption
from router_bls.tools.compare.labels import LIST, records_in

Box = list[tuple[float, float]]

_OVERLAP = 0.5


class _Word(BaseModel):
    text: str
    quad: Box


class _Page(BaseModel):
    image: str
    items: list[_Word]


def words(
    folder: Annotated[Path, typer.Argument(help="Pages that are labelled word by word.")],
    weights: WeightsOption = None,
) -> None:
    """A word is found if one of ours has exactly its text, and an IoU over a half."""
    labelled = spelt = found = 0
    with ocr_server(weights) as (_, client):
        for file, page in records_in(folder / LIST, _Page, "image"):
            [read] = client.ocr(file, words=True).pages
            ours = [word for line in read.lines for word in line.words]
            for word in page.items:
                overlaps = [_iou(word.quad, list(w.box)) for w in ours if w.text == word.text]
                labelled += 1
                spelt += any(overlaps)
                found += max(overlaps, default=0) > _OVERLAP
    shares = {"with its text there": spelt, "and its box": found}
    row = {"words": str(labelled), **{name: f"{n / labelled:.1%}" for name, n in shares.items()}}
    print_table(folder.name, [row])


def _iou(a: Box, b: Box) -> float:
    lows, highs = np.min([a, b], axis=1), np.max([a, b], axis=1)
    shared = (highs.min(axis=0) - lows.max(axis=0)).clip(0).prod()
    return float(shared / max(1, (highs - lows).prod(axis=1).sum() - shared))
