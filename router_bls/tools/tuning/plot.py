"""Throughput against latency, a point for each trial."""

import math
from pathlib import Path

from matplotlib.ticker import LogFormatter

from router_bls.tools.plots import BLUE, GREY, ORANGE, new_figure, save
from router_bls.tools.tuning.search import Outcome


def plot_trials(outcome: Outcome, rate: float, p99_limit_ms: float, path: Path) -> None:
    across = "throughput at full load (requests a second)"
    figure, axes = new_figure(across, f"p99 at {rate:.3g} requests a second (ms)", (6.4, 4))
    worked = [trial for trial in outcome.trials if not trial.error]
    groups = [("tried", GREY, "o", None), ("present", BLUE, "s", outcome.before.choice)]
    if outcome.after is not outcome.before:
        groups.append(("chosen", ORANGE, "D", outcome.after.choice))
    for label, colour, marker, choice in groups:
        points = [(t.throughput, t.p99_ms) for t in worked if choice in (None, t.choice)]
        axes.plot(*zip(*points, strict=True), marker, color=colour, label=label)
    if math.isfinite(p99_limit_ms):
        axes.axhline(p99_limit_ms, color="black", linestyle="--", linewidth=1, label="p99 limit")
    latencies = [trial.p99_ms for trial in worked]
    if max(latencies) > 10 * min(latencies):
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter(LogFormatter())
    axes.legend()
    save(figure, path)
