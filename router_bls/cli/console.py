"""`router-bls console`."""

import threading
from typing import Annotated

import typer
import uvicorn

from router_bls.cli.common import RepositoryOption, TlsOption, TokenOption, address_of, stderr
from router_bls.cli.routes_file import (
    LOCAL_METRICS,
    LiveOption,
    MetricsOption,
    RouterOption,
    RoutesFile,
)
from router_bls.client import Client
from router_bls.client.scrape import Replicas
from router_bls.launcher.checks import check_port
from router_bls.ocr.console import reader_routes
from router_bls.protocol.access import checked_token, is_loopback
from router_bls.protocol.errors import SetupError
from router_bls.routes.file.router import live_routes
from router_bls.tools.console.app import console_app
from router_bls.tools.console.guard import Guard
from router_bls.tools.console.watch import Watch


def console(
    port: Annotated[int, typer.Option(min=1, max=65535, metavar="N")] = 8080,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    console_token: Annotated[
        str | None,
        typer.Option(envvar="ROUTER_BLS_CONSOLE_TOKEN", help="Require this of the page's users."),
    ] = None,
    url: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="The gRPC address.")
    ] = "127.0.0.1:8001",
    metrics: MetricsOption = None,
    token: TokenOption = None,
    tls: TlsOption = None,
    routes: LiveOption = None,
    model_repository: RepositoryOption = None,
    router: RouterOption = None,
) -> None:
    """Serve a page for trying models, and for watching routes, splits and rollouts."""
    if not (console_token or is_loopback(host)):
        raise SetupError("Past loopback, the console needs --console-token.")
    check_port(host, port, "--port")
    secret = checked_token(console_token) if console_token else None
    routes_file, address = (
        RoutesFile(routes, model_repository, router, None, as_json=False),
        address_of(url, token, tls),
    )
    replicas = Replicas(metrics or LOCAL_METRICS, routes_file.router)
    watch = Watch(
        live_routes(routes_file.repository, routes_file.router, routes_file.path), replicas
    )
    threading.Thread(target=watch.keep_looking, daemon=True).start()
    with Client(address.url, token=address.token, tls=address.tls) as client:
        stderr.print(f"The console is at http://{f'[{host}]' if ':' in host else host}:{port}/")
        app = Guard(console_app(watch, reader_routes(client)), host, secret)
        uvicorn.run(
            app,
            host=host,
            port=port,
            lifespan="off",
            ws="none",
            log_level="warning",
            timeout_graceful_shutdown=2,
        )
