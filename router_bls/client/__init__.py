"""A small typed client, over gRPC. A stock `tritonclient` works as well."""

from router_bls.client.clients import AsyncClient, Client, Options, RouteOptions
from router_bls.client.result import Call, Line, Page, Reading, Result, Routing
from router_bls.client.session import AsyncSession, Session
from router_bls.protocol.errors import BadInput, RouterError, Unavailable

__all__ = [
    "AsyncClient",
    "AsyncSession",
    "BadInput",
    "Call",
    "Client",
    "Line",
    "Options",
    "Page",
    "Reading",
    "Result",
    "RouteOptions",
    "RouterError",
    "Routing",
    "Session",
    "Unavailable",
]
