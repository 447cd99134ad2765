"""`router-bls serve`."""

import sys
import time
from contextlib import closing, suppress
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
from router_bls.launcher.autoscale import Autoscaler
from router_bls.launcher.control import Control
from router_bls.launcher.server import CACHE_MB, Ports, Settings, running
from router_bls.repository import Repository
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
    profile: Annotated[
        str | None, typer.Option(metavar="NAME", help="Use the configs that `tune` wrote.")
    ] = None,
    cache_mb: Annotated[
        int, typer.Option(min=0, max=1 << 20, metavar="N", help="The cache's size; 0 for none.")
    ] = CACHE_MB,
    autoscale: Annotated[
        bool, typer.Option("--autoscale", help="Let instance counts follow the load.")
    ] = False,
    min_instances: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: each model's own count.")
    ] = None,
    max_instances: Annotated[int, typer.Option(min=1, metavar="N")] = 4,
) -> None:
    """Run Triton until Ctrl-C."""
    if (min_instances or 0) > max_instances:
        raise SetupError("--min-instances is more than --max-instances.")
    repository = Repository(repository_at(model_repository).folder, profile)
    ports = Ports(http_port, grpc_port, metrics_port)
    settings = Settings(repository, ports, weights_folder(), routes, host, cache_mb)
    settings.check()
    settings = replace(settings, weights=ready_weights(repository, weights))
    stderr.print(f"Loading and warming up the models in {repository.folder}")
    with running(settings) as server, closing(Control(settings.address(grpc_port))) as control:
        server.log.follow(_relay)
        http, grpc, metrics = map(settings.address, ports)
        stderr.print(f"Ready: HTTP {http}, gRPC {grpc}, metrics {metrics}")
        bounds = min_instances, max_instances
        scaler = autoscale and Autoscaler(control, repository, server.process.pid, bounds, _relay)
        try:
            while (code := server.process.poll()) is None:
                time.sleep(1)
                with suppress(SetupError):  # a model that is loading, or a server that is ending
                    if scaler:
                        scaler.look()
        except KeyboardInterrupt:
            server.log.mute()
            return
    raise SetupError(f"Triton stopped by itself, with status {code}.")


def _relay(line: str) -> None:
    with suppress(OSError):  # if nobody reads our log, Triton must still be able to write its own
        print(line, file=sys.stderr, flush=True)
