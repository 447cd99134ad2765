"""`scripts/bench tenants`: many models in the room of a few, beside a server that loads nothing."""

import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import tritonclient.grpc as grpc
import typer

from benchmarks.measure import print_table
from benchmarks.serving import new_router
from router_bls.cli.common import stderr
from router_bls.client.requests import infer_inputs
from router_bls.client.scrape import Replicas
from router_bls.launcher.settings import Ports, Settings
from router_bls.launcher.start.server import running
from router_bls.protocol.report import REPORT, Routing
from router_bls.triton import shared_memory
from router_bls.triton.repository import CONFIG, Repository

_CONFIG = """backend: "python"
input { name: "X" data_type: TYPE_UINT8 dims: -1 }
output { name: "Y" data_type: TYPE_UINT8 dims: -1 }
"""
_ROUTES = "version: 1\nroutes:\n  tenant_*: {model: tenant_*, load: on_demand}\n"
_INPUTS = {"X": np.zeros(16, np.uint8)}
_PEER_SECONDS = 30


@dataclass
class _Seen:
    warm: list[float] = field(default_factory=list)
    cold: list[float] = field(default_factory=list)
    direct: list[float] = field(default_factory=list)
    """Calls to the likeliest model that pass the router by."""
    failures: list[str] = field(default_factory=list)


def tenants(
    models: Annotated[int, typer.Option(min=2, help="Model folders.")] = 200,
    room: Annotated[int, typer.Option(min=1, help="How many may be loaded.")] = 20,
    loads: Annotated[int, typer.Option(min=8, help="Stop after this many.")] = 1000,
    rate: Annotated[float, typer.Option(min=1, help="Requests a second.")] = 30,
    skew: Annotated[float, typer.Option(min=1, help="The exponent of Zipf's law.")] = 1.8,
    threads: Annotated[int, typer.Option(min=0, help="Triton's for each Python model.")] = 0,
) -> None:
    """Load and evict under skewed traffic, and watch failures, memory and the warm latency."""
    os.environ["ROUTER_BLS_MAX_LOADED"] = str(room)
    weights = np.arange(1, models + 1) ** -skew
    with tempfile.TemporaryDirectory() as scratch:
        ours = Settings(_repository(Path(scratch), models), Ports.free(), Path(scratch))
        if threads:
            ours = replace(
                ours, more_flags=(f"--backend-config=python,thread-pool-size={threads}",)
            )
        # The same routes, with the likeliest models loaded at the start, and only those asked for.
        hot = ("router", *map(_name, range(room)))
        peer = replace(ours, ports=Ports.free(), models=hot)
        before = _steady(peer, weights[:room], rate)
        seen, quarters, unready = _churning(ours, weights, rate, loads)
        after = _steady(replace(peer, ports=Ports.free()), weights[:room], rate)
    peer_p99 = np.percentile(before.warm + after.warm, 99)
    groups = {
        "no loading, before": before.warm,
        "no loading, after": after.warm,
        "on demand, warm": seen.warm,
        "on demand, cold": seen.cold,
        "no router, no loading": before.direct + after.direct,
        "no router, beside the loads": seen.direct,
    }
    rows = [
        {
            "requests": name,
            "count": f"{len(seconds):,}",
            "p50 ms": f"{1000 * np.median(seconds):.1f}",
            "p99 ms": f"{1000 * np.percentile(seconds, 99):.1f}",
            "p99 x no loading": f"{np.percentile(seconds, 99) / peer_p99:.2f}",
        }
        for name, seconds in groups.items()
    ]
    print_table(f"{models} models in the room of {room}, {rate:g} requests/s, Zipf {skew:g}", rows)
    print_table("the server and its router, in each quarter of the loads", quarters)
    failures = before.failures + seen.failures + after.failures
    print(f"{len(failures)} requests failed, and the server was not ready at {unready} looks.")
    if failures or unready:
        raise SystemExit(failures[0] if failures else 1)


def _name(number: int) -> str:
    return f"tenant_{number:03}"


def _repository(folder: Path, models: int) -> Repository:
    for name in map(_name, range(models)):
        (folder / name / "1").mkdir(parents=True)
        shutil.copy(Path(__file__).parent / "models" / "echo.py", folder / name / "1" / "model.py")
        (folder / name / CONFIG).write_text(_CONFIG)
    new_router(folder, "router", [_name(0)])
    Repository(folder).routes_file("router").write_text(_ROUTES)
    return Repository(folder)


def _steady(settings: Settings, weights: Any, rate: float) -> _Seen:
    url = settings.address(settings.ports.grpc)
    with running(settings), grpc.InferenceServerClient(url) as client:
        for name in map(_name, range(len(weights))):  # or first calls would make up the p99
            client.infer("router", infer_inputs(_INPUTS), parameters={"models": name})
        with _traffic(settings, weights, rate) as seen:
            time.sleep(_PEER_SECONDS)
    return seen


def _churning(
    settings: Settings, weights: Any, rate: float, loads: int
) -> tuple[_Seen, list[dict[str, str]], int]:
    metrics = Replicas([settings.address(settings.ports.metrics)])
    quarters, unready = [], 0
    with (
        running(settings) as server,
        _traffic(settings, weights, rate) as seen,
        grpc.InferenceServerClient(settings.address(settings.ports.grpc)) as client,
    ):
        triton = psutil.Process(server.process.pid)
        [router] = [each for each in triton.children() if "/router/" in " ".join(each.cmdline())]
        for quarter in range(1, 5):
            samples = []
            while (done := metrics.scrape().total("loads_total")) < loads * quarter / 4:
                for _ in range(10):
                    unready += not client.is_server_ready()
                    time.sleep(0.5)
                samples.append(_footprint(triton, router))
            stderr.print(f"{done:.0f} loads")
            medians = {name: np.median([each[name] for each in samples]) for name in samples[0]}
            quarters.append({"loads": f"{done:.0f}"} | {k: f"{v:.0f}" for k, v in medians.items()})
    return seen, quarters, unready


def _footprint(triton: psutil.Process, router: psutil.Process) -> dict[str, float]:
    total = 0
    for process in (triton, *triton.children()):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    space = shared_memory.space()
    return {
        "all MB": total / 1e6,
        "Triton MB": triton.memory_info().rss / 1e6,
        "router MB": router.memory_info().rss / 1e6,
        "/dev/shm MB": (space.total - space.free) / 1e6,
        "threads": triton.num_threads() + router.num_threads(),
        "files": triton.num_fds() + router.num_fds(),
    }


@contextmanager
def _traffic(settings: Settings, weights: Any, rate: float) -> Iterator[_Seen]:
    """At a steady rate, whatever the server does, so that slow answers hide nothing.

    Half as many calls again go straight to a model, to show what the loads cost without a router.
    """
    seen, done, random = _Seen(), threading.Event(), np.random.default_rng(0)
    inputs = infer_inputs(_INPUTS)
    room = threading.Semaphore(0)

    def recorder(began: float) -> Callable[[Any, Exception | None], None]:
        def record(result: Any, error: Exception | None) -> None:
            seconds = time.monotonic() - began
            if error:
                seen.failures.append(str(error))
            else:
                calls = Routing.model_validate_json(result.as_numpy(REPORT).item()).calls
                (seen.cold if calls[-1].load_ms else seen.warm).append(seconds)
            room.release()

        return record

    def record_direct(began: float, result: Any, error: Exception | None) -> None:
        if not error:  # or it has not been loaded yet
            seen.direct.append(time.monotonic() - began)
        room.release()

    def send(client: Any) -> None:
        start, count = time.monotonic(), 0
        while not done.wait(max(0, start + count / (1.5 * rate) - time.monotonic())):
            if count % 3:
                chosen = {"models": _name(random.choice(len(weights), p=weights / weights.sum()))}
                client.async_infer("router", inputs, recorder(time.monotonic()), parameters=chosen)
            else:
                client.async_infer(_name(0), inputs, partial(record_direct, time.monotonic()))
            count += 1
        for _ in range(count):
            room.acquire()

    url = settings.address(settings.ports.grpc)
    with grpc.InferenceServerClient(url) as client, ThreadPoolExecutor(1) as pool:
        sender = pool.submit(send, client)
        try:
            yield seen
        finally:
            done.set()
        sender.result()
