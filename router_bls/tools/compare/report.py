"""A comparison's figures as lines for a terminal, and as one self-contained HTML page."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jinja2

from router_bls.tools.compare.differences import Difference
from router_bls.tools.plots import Plot


class Terms(NamedTuple):
    """What things are called, and so under which names the figures hold them."""

    rows: str
    score: str


class Report(NamedTuple):
    found: Mapping[str, Any]
    terms: Terms
    plots: Sequence[Plot]
    differences: Sequence[Difference]

    def lines(self) -> Iterator[str]:
        for route in self.found["routes"]:
            times = f"p50 {_ms(route['p50_ms'])} ms, p95 {_ms(route['p95_ms'])} ms"
            rows = ", ".join(f"{count} rows to {model}" for model, count in route["rows"].items())
            score = route[self.terms.score.lower()]
            parts = times, rows, "" if score is None else f"{self.terms.score} {score:.2f}"
            yield f"{route['name']}: {'; '.join(filter(None, parts))}"
        yield from self._findings("B less A:")
        yield f"Verdict: {self.found['verdict']}."
        yield f"Speed: {self.found['speed']}."
        yield self.found["conclusion"]
        yield from (f"Missing for a firmer verdict: {each}." for each in self.found["missing"])

    def page(self) -> str:
        a, b = names = [route["name"] for route in self.found["routes"]]
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True
        )
        return templates.get_template("report.html").render(
            self.found,
            names=names,
            terms=self.terms,
            findings=list(self._findings(f"{b} less {a}:")),
            plots=self.plots,
            shown=self.differences,
            ms=_ms,
        )

    def _findings(self, subtraction: str) -> Iterator[str]:
        found, (rows, score) = self.found, self.terms
        if found[rows]:
            count = f"{found[rows]} {rows} in {found['files']} files"
            yield f"They agree on {found['agreement']:.1%} of {count}."
        if found["spacing"]:
            yield f"{found['differing']} differ, {found['spacing']} of them only in spacing."
        yield f"Agreement is judged by {found['measure']}."
        yield from found["advice"]
        if interval := found[f"{score.lower()}_interval"]:
            points = f"{found[f'{score.lower()}_difference']:+.2f} points of {score}"
            yield f"{subtraction} {points} (95%: {interval[0]:+.2f} to {interval[1]:+.2f})."


def _ms(milliseconds: float) -> str:
    return f"{milliseconds:.1f}" if milliseconds < 10 else f"{milliseconds:.0f}"
