"""`scripts/bench documents`: whether a page costs more in a long file than in a short one."""

import time
from typing import Annotated

import numpy as np
import typer
from PIL import Image

from benchmarks.measure import ocr_server, print_table
from benchmarks.pages import encode, numbered, render
from router_bls.cli.common import WeightsOption

_SIZE, _DPI = (1240, 1754), 150


def documents(
    weights: WeightsOption = None,
    pages: Annotated[list[int] | None, typer.Option(min=2, help="Default: 20 and 200.")] = None,
) -> None:
    """Read scans of a few lines a page, so that handling the file is much of the cost."""
    rows = []
    with ocr_server(weights) as (_, client):
        client.ocr(_scan("PDF", 2))
        for kind in ("PDF", "TIFF"):
            first = 0.0
            for count in pages or (20, 200):
                data = _scan(kind, count)
                began = time.monotonic()
                result = client.ocr(data, cache=False)
                each = (time.monotonic() - began) / count
                first = first or each
                rows.append(
                    {
                        "file": kind,
                        "pages read": str(sum(bool(page.lines) for page in result.pages)),
                        "MB": f"{len(data) / 1e6:.0f}",
                        "ms a page": f"{1000 * each:.0f}",
                        "x the shortest": f"{each / first:.2f}",
                    }
                )
    print_table(f"grey A4 scans at {_DPI} dpi", rows)


def _scan(kind: str, count: int) -> bytes:
    paper = Image.new("L", _SIZE, 235)
    paper.paste(render(numbered(3)).convert("L").point(lambda level: level * 235 // 255))
    grain = np.random.default_rng(0).normal(0, 4, _SIZE[::-1])
    page = Image.fromarray((np.asarray(paper) + grain).clip(0, 255).astype(np.uint8))
    packing = {"compression": "jpeg"} if kind == "TIFF" else {}
    others = [page] * (count - 1)
    return encode(
        page, kind, save_all=True, append_images=others, resolution=_DPI, quality=80, **packing
    )
