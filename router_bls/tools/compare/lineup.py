"""What to ask a server for, to compare two routes and to sweep those that are cascades."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from router_bls.protocol.errors import SetupError, unknown
from router_bls.protocol.parameters import split_names
from router_bls.routes.file.document import entries_of
from router_bls.routes.kinds.cascade import Cascade
from router_bls.routes.table import Table


class Contender(NamedTuple):
    models: str
    steps: Sequence[str] = ()
    """Of a cascade, if they can be asked for."""
    below: float | None = None

    @classmethod
    def as_served(cls, name: str, table: Table) -> "Contender":
        if not (cascade := _cascade(name, table)):
            return cls(name)
        steps = [step.name for step in cascade.steps]
        return cls(name, steps if set(steps) <= set(table.public) else (), cascade.below[0])


def opened_up(names: Sequence[str], table: Table, data: bytes) -> tuple[list[Contender], bytes]:
    """For a server of our own: routes in which private names and inline steps are public too."""
    entries = dict(entries_of(data))

    def alias(route: object) -> str:
        if isinstance(route, str) and route not in table.routes:
            raise SetupError(f"Cannot compare {unknown('route', route, table.routes)}.")
        entries[name := f"compare.{len(entries)}"] = route
        return name

    contenders = []
    for name in names:
        models = ",".join(map(alias, split_names(name) or [name]))
        if cascade := _cascade(name, table):
            steps = list(map(alias, entries[cascade.name]["cascade"]))
            contenders.append(Contender(models, steps, cascade.below[0]))
        else:
            contenders.append(Contender(models))
    return contenders, json.dumps({"version": 1, "routes": entries}, ensure_ascii=False).encode()


def _cascade(name: str, table: Table) -> Cascade | None:
    route = next(table.routes[name].walk()) if name in table.routes else None
    return route if isinstance(route, Cascade) else None
