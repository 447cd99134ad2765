"""What our models tell each other about a request, in reserved request parameters."""

import hashlib
import math
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from pydantic_core import from_json, to_json

from router_bls.protocol.errors import RouterError

RESERVED_PREFIX = "router_bls_"
PARAMETER = f"{RESERVED_PREFIX}context"
HOPS_PARAMETER = f"{RESERVED_PREFIX}hops"
"""For a router on another server, where the rest of a context would mean nothing."""
KEY_PARAMETER = f"{RESERVED_PREFIX}key"
"""A key that the caller did not send as `routing_key`, for a router on another server."""
PROBE_PARAMETER = f"{RESERVED_PREFIX}probe"
"""Our own commands send it, so that their requests are no evidence about an arm."""
NOTES_PARAMETER = f"{RESERVED_PREFIX}notes"
"""What one of our models asks of later ones, on any server."""
CIRCLE = "the routes lead from server to server in a circle"
MAX_HOPS = 8
LONGEST_DEADLINE_MS = 24 * 3600 * 1000


@dataclass(slots=True, eq=False)
class Context:
    """Times are in `time.monotonic` seconds, a clock that all of a server's processes share."""

    began: float = field(default_factory=time.monotonic)
    """When the first of our models took the request."""
    due: float = math.inf
    """When the answer is due."""
    key: str | None = None
    """What a split hashes. With none, it draws at random."""
    via: tuple[str, ...] = ()
    """The routers that the request has come through on this server."""
    trace: str | None = None
    """The W3C traceparent of the caller's trace, if there is one."""
    hops: int = 0
    """How many times a router has sent it on to another server."""
    is_probe: bool = False
    """It is a health check or a trial, and not a caller's traffic."""
    split_key: str | None = None
    """The parameter that one of this router's splits names as its key. It is not passed on."""

    @property
    def tenant(self) -> str | None:
        """Those that wait take turns by this."""
        return self.split_key or self.key

    def time_left(self) -> float:
        return self.due - time.monotonic()

    def through(self, router: str) -> "Context":
        """As the models that this router calls get it."""
        via = (*self.via, router)
        return Context(self.began, self.due, self.key, via, self.trace, self.hops, self.is_probe)

    def refuse_loop(self, router: str) -> None:
        """Catches the loops that no config shows, such as two routers that name each other."""
        if router in self.via:
            way = " -> ".join([*self.via, router])
            raise RouterError(f"the routes lead back into a router: {way}")
        if self.hops > MAX_HOPS:
            raise RouterError(CIRCLE)

    def encoded(self) -> str:
        fields = self.began, self.due, self.key, self.via, self.trace, self.hops, self.is_probe
        return _signature() + to_json(fields).decode()

    @classmethod
    def decoded(cls, value: object) -> "Context | None":
        """None, unless a model on this machine wrote it."""
        if not (isinstance(value, str) and value.startswith(_signature())):
            return None
        try:
            began, due, key, via, trace, hops, is_probe = from_json(
                value.removeprefix(_signature())
            )
            return cls(float(began), float(due), key, tuple(via), trace, int(hops), is_probe)
        except (ValueError, TypeError):
            return None


@cache
def _signature() -> str:
    """Callers do not know this boot's id, and on another machine the times would mean nothing."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_bytes()
    return hashlib.sha256(boot).hexdigest()[:16]
