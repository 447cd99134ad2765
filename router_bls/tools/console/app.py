"""The console's HTTP side."""

from collections.abc import Sequence
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from router_bls.client import BadInput, RouterError
from router_bls.tools.console.watch import Watch


def console_app(watch: Watch, pipeline_routes: Sequence[Route]) -> Starlette:
    """`pipeline_routes` serve the part of the page on which a pipeline is tried."""

    def state(_: Request) -> Response:
        return JSONResponse(watch.state)

    routes = [
        Route("/api/state", state),
        *pipeline_routes,
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    return Starlette(routes=routes, exception_handlers={RouterError: _error_response})


def _error_response(_: Request, error: Exception) -> Response:
    return JSONResponse({"error": str(error)}, 400 if isinstance(error, BadInput) else 502)
