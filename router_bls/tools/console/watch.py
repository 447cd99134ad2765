"""The routes' tree with its live traffic, and each split's arms over time."""

import time
from collections import deque
from typing import Any

from router_bls.client.scrape import Metrics, Replicas
from router_bls.protocol.errors import Unavailable
from router_bls.routes.file.live import LiveRoutes
from router_bls.routes.kinds.model import Model
from router_bls.routes.kinds.shadow import Shadow
from router_bls.routes.kinds.split import Split
from router_bls.routes.route import Route

_LOOK_SECONDS = 2
_WINDOW, _KEPT = 5, 450  # in looks: figures are over 10 seconds, and kept for 15 minutes
_BREAKER = ("closed", "probing", "open")


class Watch:
    def __init__(self, routes: LiveRoutes, replicas: Replicas) -> None:
        self._routes, self._replicas = routes, replicas
        self._recent: deque[tuple[float, Metrics]] = deque(maxlen=_WINDOW + 1)
        self._history: dict[str, deque[dict[str, Any]]] = {}
        self.state: dict[str, Any] = {}
        self.look()

    def keep_looking(self) -> None:
        while True:
            time.sleep(_LOOK_SECONDS)
            self.look()

    def look(self) -> None:
        for _ in range(3):  # a file is taken once it has been seen the same three times
            self._routes.poll()
        table, now, metrics = self._routes.table, time.time(), Metrics({})
        problems = []
        if self._routes.problem:
            problems.append(f"The routes file is refused: {self._routes.problem}")
        try:
            metrics = self._replicas.scrape()
            self._recent.append((now, metrics))
        except Unavailable as error:
            self._recent.clear()
            problems.append(f"There are {error}.")
        if other := metrics.revisions() - {table.revision}:
            problems.append(
                f"A replica is on revision {min(other) or 'none'}, so its routes differ."
            )
        then, earlier = self._recent[0] if self._recent else (now, metrics)
        view = _View(metrics, metrics.since(earlier), max(now - then, 1e-3))
        forks = {
            r.name: r
            for name in table.entries
            for r in table.routes[name].walk()
            if isinstance(r, Split | Shadow)
        }
        self._history = {name: self._history.get(name, deque(maxlen=_KEPT)) for name in forks}
        for name, fork in forks.items():
            self._history[name].append({"time": now, "arms": view.arms(fork)})
        self.state = {
            "revision": table.revision,
            "replicas": len(metrics.by("replica", "routes_info").keys() - {""}),
            "problems": problems,
            "names": table.public,
            "default": table.default,
            "routes": [view.entry(name, table.routes[name]) for name in table.entries],
            "splits": {name: list(points) for name, points in self._history.items()},
        }


class _View:
    def __init__(self, now: Metrics, gained: Metrics, seconds: float) -> None:
        self._now, self._gained, self._seconds = now, gained, seconds

    def entry(self, name: str, route: Route) -> dict[str, Any]:
        endings = self._gained.by("status", "requests_total", route=name)
        failed = sum(count for status, count in endings.items() if status not in ("ok", "partial"))
        figures = self._figures(sum(endings.values()), failed)
        return {"name": name, **figures, "tree": self._tree(route, route=name, role="serve")}

    def arms(self, fork: Route) -> dict[str, dict[str, float | None]]:
        names = list(fork.arms) if isinstance(fork, Split) else ["serve", "shadow"]
        counts = self._gained.by("arm", "arm_requests_total", split=fork.name)
        # A shadow's share is of the requests that were served.
        total = sum(counts[arm] for arm in names) if isinstance(fork, Split) else counts["serve"]
        arms = {}
        for arm in names:
            labels = {"split": fork.name, "arm": arm}
            failed = counts[arm] - self._gained.total("arm_requests_total", **labels, status="ok")
            arms[arm] = {
                **self._figures(counts[arm], failed),
                "share": min(1, counts[arm] / total) if total else None,
                "ms": self._ms("arm_seconds", **labels),
                "agreement": self._agreement(fork, arm),
            }
        return arms

    def _agreement(self, fork: Route, arm: str) -> float | None:
        """Of an arm that is also some shadow's candidate, as in a rollout."""
        if isinstance(fork, Split):
            rows = self._gained.by(
                "outcome", "shadow_rows_total", candidate=fork.arms[arm].route.name
            )
        else:
            rows = self._gained.by(
                "outcome", "shadow_rows_total", split=fork.name if arm == "shadow" else ""
            )
        compared = rows["agreed"] + rows["differed"]
        return rows["agreed"] / compared if compared else None

    def _tree(self, node: Route, /, **labels: str) -> dict[str, Any]:
        branches = node.branches()
        leaf = next(node.walk())
        tree: dict[str, Any] = {"route": node.describe(), "branches": []}
        if isinstance(leaf, Model):
            model = {"route": labels["route"], "model": leaf.model, "version": leaf.version_name}
            calls = {**labels, **model}
            totals = (self._gained.total(name, **calls) for name in ("calls_total", "errors_total"))
            state = max(
                (value for _, value in self._now.where("breaker_state", **model)), default=0
            )
            ms, breaker = self._ms("call_seconds", **calls), _BREAKER[int(state)]
            return {**tree, **self._figures(*totals), "ms": ms, "breaker": breaker}
        for index, (when, branch) in enumerate(branches):
            below = dict(labels)
            if isinstance(leaf, Split):
                below["arm"] = list(leaf.arms)[index]
            if isinstance(leaf, Shadow) and branch is leaf.candidate:
                below["role"] = "shadow"
            tree["branches"].append({"when": when, **self._tree(branch, **below)})
        return tree

    def _figures(self, count: float, failed: float) -> dict[str, float | None]:
        return {"rate": count / self._seconds, "errors": max(0, failed) / count if count else None}

    def _ms(self, name: str, **labels: str) -> float | None:
        seconds = self._gained.mean(name, **labels)
        return None if seconds is None else 1000 * seconds
