"""One run of `tritonserver`."""

import ctypes
import http.client
import os
import shlex
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from router_bls.errors import SetupError, unknown
from router_bls.launcher.checks import check_numpy, check_port
from router_bls.launcher.log import Log
from router_bls.launcher.triton import find_triton
from router_bls.repository import ROUTES_VARIABLE, Repository
from router_bls.routing import live_routes
from router_bls.weights.folder import WEIGHTS_VARIABLE

CACHE_MB = 128
_STOP_SECONDS = 10
# Left to itself, glibc keeps a freed page of pixels for each thread that ever held one.
_MALLOC = {
    "MALLOC_ARENA_MAX": "2",
    "MALLOC_MMAP_THRESHOLD_": "8000000",
    "MALLOC_TRIM_THRESHOLD_": "32000000",
}
_PR_SET_PDEATHSIG = 1


class Ports(NamedTuple):
    http: int
    grpc: int
    metrics: int

    @classmethod
    def free(cls) -> "Ports":
        with ExitStack() as stack:
            held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
            return cls(*(listener.getsockname()[1] for listener in held))


@dataclass(frozen=True)
class Settings:
    repository: Repository
    ports: Ports
    weights: Path
    routes: Path | None = None
    host: str = "127.0.0.1"
    cache_mb: int = 0

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def check(self) -> None:
        check_numpy(np.__version__)
        if len(set(self.ports)) < len(self.ports):
            raise SetupError("The HTTP, gRPC and metrics ports must differ.")
        for name, port in self.ports._asdict().items():
            check_port(self.host, port, f"--{name}-port")
        profiles = {file.stem for file in self.repository.profile_files()}
        if (profile := self.repository.profile) is not None and profile not in profiles:
            raise SetupError(f"Cannot use {unknown('profile', profile, profiles)}.")
        routers = self.repository.routers()
        if len({self.repository.routes_file(name, self.routes) for name in routers}) < len(routers):
            raise SetupError(
                f"One routes file cannot serve {' and '.join(routers)}: "
                "give --routes a folder with a file for each."
            )
        for router in routers:
            live_routes(self.repository, router, self.routes)


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    log: Log


@contextmanager
def running(settings: Settings) -> Iterator[Server]:
    """A server that is ready. However the block ends, its processes and shared memory go."""
    prefix = f"router_bls_{uuid.uuid4().hex[:12]}_"
    with tempfile.TemporaryDirectory(prefix="router-bls-") as scratch:
        triton = find_triton(Path(scratch))
        environment = {
            **_MALLOC,
            **triton.environment,
            WEIGHTS_VARIABLE: str(settings.weights.absolute()),
        }
        if settings.routes:
            environment[ROUTES_VARIABLE] = str(settings.routes.absolute())
        models = _shell_safe(settings.repository.folder, Path(scratch))
        prctl = ctypes.CDLL(None).prctl
        process = subprocess.Popen(
            [*triton.command, f"--model-repository={models}", *_flags(settings, prefix)],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Ctrl-C reaches only us, and we stop it in good order
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # noqa: PLW1509
        )
        ready = False
        try:
            assert process.stdout is not None
            server = Server(process, Log(process.stdout))
            _wait_until_ready(server, settings)
            ready = True
            yield server
        finally:
            _stop(process, prefix, patience=_STOP_SECONDS if ready else 0)


def _shell_safe(folder: Path, scratch: Path) -> Path:
    """Triton hands model paths to a shell unquoted, and hangs on a space in one."""
    if shlex.quote(str(folder)) == str(folder):
        return folder
    (scratch / "models").symlink_to(folder)
    return scratch / "models"


def _flags(settings: Settings, shared_memory_prefix: str) -> list[str]:
    host = settings.address(0).removesuffix(":0")
    profile = settings.repository.profile
    return [
        "--model-control-mode=explicit",
        "--load-model=*",
        "--backend-config=python,thread-pool-size=128",
        f"--backend-config=python,shm-region-prefix-name={shared_memory_prefix}",
        *(f"--{name}-port={port}" for name, port in settings.ports._asdict().items()),
        f"--http-address={settings.host}",
        f"--metrics-address={settings.host}",
        f"--grpc-address={host}",
        *[f"--cache-config=local,size={settings.cache_mb << 20}"] * bool(settings.cache_mb),
        *[f"--model-config-name={profile}"] * bool(profile),
    ]


def _wait_until_ready(server: Server, settings: Settings) -> None:
    """Triton opens its ports once every model has loaded, and the metrics port last."""
    while server.process.poll() is None:
        probe = http.client.HTTPConnection(settings.host, settings.ports.metrics, timeout=2)
        with suppress(OSError, http.client.HTTPException), closing(probe):
            probe.request("GET", "/metrics")
            probe.getresponse().read()
            return
        time.sleep(0.1)
    raise SetupError(f"Triton could not start: {server.log.cause()}")


def _stop(process: subprocess.Popen[bytes], prefix: str, patience: float) -> None:
    try:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
    finally:  # also after a second Ctrl-C
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        for region in Path("/dev/shm").glob(f"{prefix}*"):
            region.unlink(missing_ok=True)
