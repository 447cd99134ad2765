"""Publish a router's counts on Triton's metrics endpoint."""

from __future__ import annotations

from collections.abc import Mapping

import triton_python_backend_utils as pb_utils

from router_bls.routes.meter import COUNTERS, Series

GAUGES = {
    "breaker_state": "0 closed, 1 probing, 2 open",
    "routes_info": "1, labelled with the revision of the routes in use",
    "routes_broken": "1 while the routes file on disk is refused and an earlier one serves",
}


class Metrics:
    """Triton 2.51 has no custom histograms, so the buckets are counters labelled `le`.

    Each worker has series of its own: Triton would delete a shared one under the feet of the
    others when the first worker is unloaded.
    """

    def __init__(self, router: str, worker: str) -> None:
        labels = {"router": router, "worker": worker}
        self._counters = _Families(COUNTERS, pb_utils.MetricFamily.COUNTER, labels)
        self._gauges = _Families(GAUGES, pb_utils.MetricFamily.GAUGE, labels)
        self._shown: Mapping[Series, float] = {}

    def add(self, counts: Mapping[Series, float]) -> None:
        for series, amount in counts.items():
            self._counters[series].increment(amount)

    def show(self, gauges: Mapping[Series, float]) -> None:
        """Make these the only gauges."""
        if self._shown.keys() - gauges.keys():  # a series goes only with its whole family
            self._gauges.clear()
            self._shown = {}
        for series, value in gauges.items():
            if self._shown.get(series) != value:
                self._gauges[series].set(value)
        self._shown = gauges

    def close(self) -> None:
        self._counters.clear()
        self._gauges.clear()


class _Families:
    """Triton's metric objects, made on first use."""

    def __init__(
        self, descriptions: Mapping[str, str], kind: int, labels: Mapping[str, str]
    ) -> None:
        self._descriptions, self._kind, self._labels = descriptions, kind, labels
        self._families: dict[str, pb_utils.MetricFamily] = {}
        self._metrics: dict[Series, pb_utils._Metric] = {}

    def __getitem__(self, series: Series) -> pb_utils._Metric:
        name, labels = series
        if name not in self._families:
            description = self._descriptions[name]
            self._families[name] = pb_utils.MetricFamily(
                f"router_bls_{name}", description, self._kind
            )
        if series not in self._metrics:
            self._metrics[series] = self._families[name].Metric({**self._labels, **dict(labels)})
        return self._metrics[series]

    def clear(self) -> None:
        self._metrics.clear()  # Triton wants each metric gone before its family
        self._families.clear()
