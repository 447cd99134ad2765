"""Loads, evictions and waits of the models on demand."""

from collections.abc import Collection
from typing import Any

from router_bls.client.scrape import Metrics


def demand_state(replicas: Collection[Metrics], everywhere: Metrics) -> dict[str, Any] | None:
    """None until a model on demand has been called."""
    if not any(everywhere.where("loaded_models")):
        return None

    def now(gauge: str) -> float:
        """Each of a replica's workers gives the figure for all of it."""
        return sum(max((n for _, n in each.where(gauge)), default=0) for each in replicas)

    counters = "loads_total", "evictions_total", "load_waits_total"
    models = sorted({model for name in counters for model in everywhere.by("model", name)})
    return {
        "loaded": now("loaded_models"),
        "bytes": now("loaded_bytes"),
        "waiting": now("waiting_models"),
        "models": [_totals(everywhere, model) for model in models],
    }


def _totals(metrics: Metrics, model: str) -> dict[str, Any]:
    loads = metrics.total("loads_total", model=model)
    waits = metrics.total("load_waits_total", model=model)
    load_seconds = metrics.total("load_seconds_total", model=model)
    wait_seconds = metrics.total("load_wait_seconds_total", model=model)
    return {
        "model": model,
        "loads": loads,
        "failed": metrics.total("loads_total", model=model, status="failed"),
        "load_ms": 1000 * load_seconds / loads if loads else None,
        "evictions": metrics.total("evictions_total", model=model),
        "waits": waits,
        "wait_ms": 1000 * wait_seconds / waits if waits else None,
    }
