"""Loading on demand, set up for the server that a router runs in."""

import math
import os

from router_bls.backend.catalogue import Catalogue
from router_bls.backend.instance import Instance
from router_bls.demand.cache import Capacity
from router_bls.demand.control import ModelControl
from router_bls.demand.loader import Loader
from router_bls.demand.locks import Locks
from router_bls.demand.manager import Manager
from router_bls.protocol.limits import limits
from router_bls.routing.table import Table
from router_bls.telemetry.meter import Meter
from router_bls.triton.command_line import is_explicit, server_switch
from router_bls.triton.machine import free_and_total_memory


def loader_for(instance: Instance, catalogue: Catalogue, meter: Meter) -> Loader | None:
    """None where Triton loads every model by itself, and lets nobody else do so."""
    if not is_explicit():
        return None
    locks = Locks.of_server(os.getppid())
    control = ModelControl(instance.repository, os.getppid())
    size = limits().loaded_bytes or free_and_total_memory()[1] / 2
    capacity = Capacity(limits().loaded or math.inf, size, bool(limits().loaded_bytes))
    manager = Manager(locks, control, capacity, meter, instance.log)
    return Loader(locks, manager, catalogue.learn, instance.warn)


def warn_of_strict_readiness(instance: Instance, table: Table) -> None:
    has_demand = any(target.load for _, target in table.targets)
    if has_demand and is_explicit() and server_switch("--strict-readiness", default=True):
        instance.warn(
            "the server will say that it is not ready whenever a model is loaded on demand, "
            "unless it is started with --strict-readiness=false"
        )
