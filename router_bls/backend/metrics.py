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
    """Triton 2.51 has no custom histograms, so the buckets are counters labelled `le`."""

    def __init__(self, router: str, worker: str) -> None:
        self._labels = {"router": router}
        self._worker = {"worker": worker}  # counters add up across instances; gauges cannot
        kinds = (COUNTERS, pb_utils.MetricFamily.COUNTER), (GAUGES, pb_utils.MetricFamily.GAUGE)
        self._families = {
            name: pb_utils.MetricFamily(f"router_bls_{name}", description, kind)
            for descriptions, kind in kinds
            for name, description in descriptions.items()
        }
        self._counters: dict[Series, pb_utils._Metric] = {}
        self._gauges: dict[Series, pb_utils._Metric] = {}
        self._shown: Mapping[Series, float] = {}

    def add(self, counts: Mapping[Series, float]) -> None:
        for series, amount in counts.items():
            if series not in self._counters:
                self._counters[series] = self._create(series, {})
            if amount:
                self._counters[series].increment(amount)

    def show(self, gauges: Mapping[Series, float]) -> None:
        """Make these the only gauges."""
        for series, value in gauges.items():
            if series not in self._gauges:
                self._gauges[series] = self._create(series, self._worker)
            if self._shown.get(series) != value:
                self._gauges[series].set(value)
        for series in self._gauges.keys() - gauges.keys():
            del self._gauges[series]
        self._shown = gauges

    def close(self) -> None:
        """Triton wants each metric gone before its family."""
        self._counters.clear()
        self._gauges.clear()
        self._families.clear()

    def _create(self, series: Series, more: Mapping[str, str]) -> pb_utils._Metric:
        name, labels = series
        return self._families[name].Metric({**self._labels, **more, **dict(labels)})
