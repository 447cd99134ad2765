"""`router-bls serve`."""

import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from router_bls.cli.common import (
    RepositoryOption,
    WeightsOption,
    ready_weights,
    repository_at,
    stderr,
)
from router_bls.errors import SetupError
from router_bls.launcher.server import Ports, Settings, running
from router_bls.weights.folder import weights_folder

Port = Annotated[int, typer.Option(min=1, max=65535, metavar="N")]


def serve(
    model_repository: RepositoryOption = None,
    routes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The routes file. Default: the repository's own."),
    ] = None,
    weights: WeightsOption = None,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    http_port: Port = 8000,
    grpc_port: Port = 8001,
    metrics_port: Port = 8002,
) -> None:
    """Run Triton until Ctrl-C."""
    repository, ports = repository_at(model_repository), Ports(http_port, grpc_port, metrics_port)
    settings = Settings(repository, ports, weights_folder(), routes, host)
    settings.check()
    settings = replace(settings, weights=ready_weights(repository, weights))
    stderr.print(f"Loading and warming up the models in {repository.folder}")
    with running(settings) as server:
        server.log.follow(_relay)
        http, grpc, metrics = map(settings.address, ports)
        stderr.print(f"Ready: HTTP {http}, gRPC {grpc}, metrics {metrics}")
        try:
            code = server.process.wait()
        except KeyboardInterrupt:
            server.log.mute()
            return
    raise SetupError(f"Triton stopped by itself, with status {code}.")


def _relay(line: str) -> None:
    with suppress(OSError):  # if nobody reads our log, Triton must still be able to write its own
        print(line, file=sys.stderr, flush=True)
