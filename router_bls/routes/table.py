"""One revision of the routes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from router_bls.protocol.answers import Origin
from router_bls.protocol.errors import BadInput, listed, unknown
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters
from router_bls.routes.kinds.model import Model
from router_bls.routes.plan import Entry, Plan
from router_bls.routes.route import Route

_MAX_PLANS = 1024
_MOST_LISTED = 5  # more would tell one tenant the names of all the others


@dataclass(frozen=True)
class Table:
    """One revision of a routes file, ready to plan requests."""

    revision: str
    default: str | None
    routes: Mapping[str, Route]
    _plans: dict[tuple[str, str], Plan] = field(default_factory=dict, init=False, repr=False)

    @property
    def public(self) -> list[str]:
        return [name for name in self.routes if not name.startswith("_")]

    @property
    def entries(self) -> list[str]:
        """The names that a request can run under. The default need not be public."""
        return [name for name in self.routes if name == self.default or not name.startswith("_")]

    @cached_property
    def targets(self) -> list[tuple[str, Model]]:
        """Each entry, with each model that it may call."""
        return [
            (name, leaf)
            for name in self.entries
            for leaf in self.routes[name].walk()
            if isinstance(leaf, Model)
        ]

    @cached_property
    def models(self) -> frozenset[str]:
        """Those on the router's own server."""
        return frozenset(target.model for _, target in self.targets if not target.url)

    def plan(self, parameters: Parameters) -> Plan:
        """Made once for each choice, since most callers repeat a few."""
        choice = repr(parameters.values.get("models")), repr(parameters.values.get("need"))
        if (plan := self._plans.get(choice)) is None:
            if len(self._plans) >= _MAX_PLANS:
                self._plans.clear()
            plan = self._plans[choice] = self._plan(parameters)
        return plan

    def _plan(self, parameters: Parameters) -> Plan:
        names = parameters.names("models")
        limits().check("names", len(names or ()), "parameter 'models'", "names")
        for name in names or ():
            if name.startswith("_") or name not in self.routes:
                cause = unknown("name", name, self.public, most=_MOST_LISTED)
                raise BadInput(f"parameter 'models': {cause}")
        if names is None:
            if self.default is None:
                raise BadInput(f"parameter 'models' is required (valid: {listed(self.public)})")
            names = (self.default,)
        entries = tuple(Entry(self.routes[name], Origin(name)) for name in names)
        return Plan(self.revision, names, entries, parameters.whole("need", 1, len(names)))
