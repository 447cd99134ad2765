"""Which of the metrics' series a revision of the routes can still add to."""

from collections.abc import Iterator
from functools import cache

from router_bls.routes.kinds.model import Model
from router_bls.routes.kinds.shadow import Shadow
from router_bls.routes.kinds.split import Split
from router_bls.routes.meter import Labels
from router_bls.routes.route import Route
from router_bls.routes.table import Table


class CurrentSeries:
    def __init__(self, table: Table) -> None:
        self._known: set[tuple[str, ...]] = {("route", name) for name in table.entries} | {
            key for name in table.entries for key in _keys(table.routes[name], name, "", "serve")
        }
        self.has = cache(self._has)

    def _has(self, labels: Labels) -> bool:
        has = dict(labels)
        if "role" in has:
            key = "call", has["route"], has["arm"], has["role"], has["model"], has["version"]
            return key in self._known
        if "candidate" in has:
            return ("shadow", has["route"], has["split"], has["candidate"]) in self._known
        if "split" in has:
            return ("arm", has["split"], has["arm"]) in self._known
        return ("route", has["route"]) in self._known


def _keys(route: Route, entry: str, arm: str, role: str) -> Iterator[tuple[str, ...]]:
    if isinstance(route, Model):
        yield "call", entry, arm, role, route.model, route.version_name
    elif isinstance(route, Split):
        for name, each in route.arms.items():
            yield "arm", route.name, name
            yield from _keys(each.route, entry, name, role)
    elif isinstance(route, Shadow):
        yield "shadow", entry, route.name, route.candidate.name
        for name, branch in route.branches():
            yield "arm", route.name, name
            yield from _keys(branch, entry, arm, role if name == "serve" else "shadow")
    else:
        for branch in (*route.consulted(), *route.serving()):
            yield from _keys(branch, entry, arm, role)
