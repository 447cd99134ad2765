"""One revision of the routes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from router_bls.protocol.answers import Source
from router_bls.protocol.errors import BadInput, unknown
from router_bls.protocol.limits import limits
from router_bls.protocol.parameters import Parameters
from router_bls.routes.kinds.model import Model
from router_bls.routes.plan import Plan
from router_bls.routes.route import Route


@dataclass(frozen=True)
class Table:
    revision: str
    default: str | None
    routes: Mapping[str, Route]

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

    def plan(self, parameters: Parameters) -> Plan:
        names = parameters.names("models")
        limits().check("names", len(names or ()), "parameter 'models'", "names")
        for name in names or ():
            if name.startswith("_") or name not in self.routes:
                raise BadInput(f"parameter 'models': {unknown('name', name, self.public)}")
        if names is None:
            if self.default is None:
                raise BadInput(f"parameter 'models' is required (valid: {', '.join(self.public)})")
            names = (self.default,)
        sources = tuple(Source(name, "", self.routes[name]) for name in names)
        return Plan(self.revision, names, sources, parameters.whole("need", 1, len(names)))
