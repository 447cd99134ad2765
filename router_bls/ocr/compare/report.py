"""One self-contained HTML page."""

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import groupby, islice
from typing import Any

import jinja2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from preprocess_ensemble.crop import crop_lines
from router_bls.client import Line
from router_bls.ocr.compare.study import Case, f1
from router_bls.ocr.compare.sweep import Point, Sweep
from router_bls.ocr.files import open_image

_MOST_LINES = 500
_BLUE, _ORANGE = "#0072b2", "#d55e00"


def report(found: Mapping[str, Any], cases: Sequence[Case], sweeps: Mapping[str, Sweep]) -> str:
    a, b = names = [route["name"] for route in found["routes"]]
    milliseconds = [[1000 * each.seconds for each in case.passes] for case in cases]
    plots = [_paired("Latency of each file (ms)", names, milliseconds)]
    if scores := [[f1(c.labels, each.lines) for each in c.passes] for c in cases if c.labels]:
        plots.append(_paired("F1 of each file", names, scores))
    measure = "mean F1" if scores else "lines as the last step reads them (%)"
    plots += [_swept(name, measure, *each) for name, each in sweeps.items()]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
    )
    lines = list(islice(_differences(cases), _MOST_LINES))
    return templates.get_template("report.html").render(found, a=a, b=b, plots=plots, shown=lines)


def _paired(title: str, names: Sequence[str], pairs: Sequence[Sequence[float]]) -> tuple[str, str]:
    figure, axes = _figure(*names)
    ends = [np.min(pairs), np.max(pairs)]
    axes.plot(ends, ends, color="#999999", linewidth=1, label="no difference")
    axes.plot(*np.transpose(pairs), "o", color=_BLUE, alpha=0.7)
    return title, _embedded(figure, axes)


def _swept(name: str, measure: str, present: float, points: Sequence[Point]) -> tuple[str, str]:
    figure, axes = _figure("reading time, where the last step alone is 1", measure)
    axes.plot([p.cost for p in points], [p.score for p in points], "o-", color=_BLUE)
    labelled, span = -1.0, np.ptp([point.cost for point in points])
    for point in points:
        if point.below == present:
            axes.plot(point.cost, point.score, "D", color=_ORANGE, label=f"now: below {present:g}")
        if point.cost > labelled + span / 10:  # or the labels would pile up
            labelled = point.cost
            axes.annotate(f"{point.below:g}", point[1:], (4, -12), textcoords="offset points")
    axes.margins(0.1)
    return f"{name} at other thresholds", _embedded(figure, axes)


def _figure(across: str, up: str) -> tuple[Figure, Axes]:
    figure = Figure((4.6, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)
    return figure, axes


def _embedded(figure: Figure, axes: Axes) -> str:
    axes.legend()
    figure.savefig(file := io.BytesIO(), format="png", dpi=150)
    return _data_url("png", file)


def _data_url(kind: str, file: io.BytesIO) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _differences(cases: Sequence[Case]) -> Iterator[dict[str, Any]]:
    for case in cases:
        differences = sorted(case.differences(), key=lambda each: each[0][0])
        for number, on_page in groupby(differences, key=lambda each: each[0][0]):
            pixels = np.asarray(open_image(case.file.read_bytes(), number))
            for (_, box), a, b in on_page:
                [crop] = crop_lines(pixels, np.array([box], np.float32))
                Image.fromarray(crop).save(file := io.BytesIO(), "JPEG", quality=80)
                place = {"file": case.file.name, "page": number, "crop": _data_url("jpeg", file)}
                yield {**place, "readings": [(a, _marked(a, b)), (b, _marked(b, a))]}


def _marked(line: Line | None, other: Line | None) -> list[tuple[str, bool]]:
    """Its text in pieces, each with whether the other reading lacks it."""
    ours, theirs = (each.text if each else "" for each in (line, other))
    changes = SequenceMatcher(None, ours, theirs, autojunk=False).get_opcodes()
    return [(ours[start:end], kind != "equal") for kind, start, end, _, _ in changes if end > start]
