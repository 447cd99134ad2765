"""`scripts/bench routing`: the router against an ensemble, a textbook router and no router."""

import shutil
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import psutil
import tritonclient.grpc as grpc
import typer
from rich.progress import track

from benchmarks.measure import print_table, spread
from benchmarks.serving import new_router
from router_bls.cli.common import stderr
from router_bls.client.requests import infer_inputs
from router_bls.launcher.settings import Ports, Settings
from router_bls.launcher.start.server import running
from router_bls.tools.tuning.traffic import Send, closed_loop, open_loop
from router_bls.triton.repository import CONFIG, Repository

_WORK = [f"work{number}" for number in range(4)]
_INPUT = 'input { name: "X" data_type: TYPE_UINT8 dims: -1 }\n'
_OUTPUT = 'output {{ name: "{}" data_type: TYPE_UINT8 dims: -1 }}\n'
_BATCHING = "max_batch_size: 64\ndynamic_batching { }\n"
_OURS, _MERGING, _UNMERGED = "router", "merging", "unmerged"
_MORE_ROUTES = {
    _OURS: ["bulk: {model: steady, priority: 2}"],
    _UNMERGED: ["fixed: {model: fixed}", "chain: {chain: [batched, {model: second}]}"],
}
_IN_FLIGHT = 64


def routing(
    rounds: Annotated[int, typer.Option(min=1, help="Repeats of each.")] = 5,
    only: Annotated[
        str, typer.Option(metavar="TEXT", help="Only work with this in its name.")
    ] = "",
) -> None:
    """Measure what routing saves, what it costs, and whether a slow model holds up a fast one."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(toy_repository(Path(scratch)), Ports.free(), Path(scratch))
        url = settings.address(settings.ports.grpc)
        with running(settings) as server, grpc.InferenceServerClient(url) as client:
            contests = _contests(client, psutil.Process(server.process.pid))
            figures: dict[tuple[str, str], list[float]] = defaultdict(list)
            for _ in track(range(rounds), "Measuring", console=stderr, auto_refresh=False):
                for work, contenders in contests.items():
                    for name, measure in contenders.items() if only in work else ():
                        figures[work, name].append(measure())
    peers = {work: next(iter(contenders)) for work, contenders in contests.items()}
    rows = [
        {
            "work": work,
            "through": name,
            "figure (min-max)": spread(values, 2),
            # Round by round, since a machine's speed drifts between them.
            "x the first": spread(np.divide(values, figures[work, peers[work]]).tolist(), 3),
        }
        for (work, name), values in figures.items()
    ]
    print_table(f"{rounds} rounds", rows)


def toy_repository(folder: Path) -> Repository:
    targets = ["echo", "slow", "steady", *_WORK]
    for model, (source, batching) in {
        **dict.fromkeys(targets, ("echo", "")),
        "textbook": ("textbook", ""),
        "bare": ("bare", ""),
        **dict.fromkeys(["batched", "second", "fixed"], ("echo", _BATCHING)),
        "batching_textbook": ("textbook", _BATCHING),
    }.items():
        (folder / model / "1").mkdir(parents=True)
        code = Path(__file__).parent / "models" / f"{source}.py"
        shutil.copy(code, folder / model / "1" / "model.py")
        config = f'backend: "python"\n{batching}{_INPUT}{_OUTPUT.format("Y")}'
        config = config.replace('"X"', '"Y"') if model == "second" else config
        (folder / model / CONFIG).write_text(config)
    steps = (
        f'step {{ model_name: "{model}" model_version: -1 input_map {{ key: "X" value: "X" }} '
        f'output_map {{ key: "Y" value: "{model}" }} }}\n'
        for model in _WORK
    )
    (folder / "ensemble" / "1").mkdir(parents=True)
    (folder / "ensemble" / CONFIG).write_text(
        f'platform: "ensemble"\n{_INPUT}{"".join(map(_OUTPUT.format, _WORK))}'
        f"ensemble_scheduling {{\n{''.join(steps)}}}\n"
    )
    for router, models in ((_OURS, targets), (_MERGING, ["batched"]), (_UNMERGED, ["batched"])):
        new_router(folder, router, models)
    # `new` leaves merging off for a Python model. This one treats each row alone.
    routes = Repository(folder).routes_file(_MERGING)
    routes.write_text(routes.read_text().replace("batched}", "batched, merge: always}"))
    for router, more in _MORE_ROUTES.items():
        routes = Repository(folder).routes_file(router)
        routes.write_text(routes.read_text() + "".join(f"  {route}\n" for route in more))
    return Repository(folder)


def request_for(entry: str, target: str, size: int = 16, **parameters: str) -> dict[str, Any]:
    """It asks every router for the same output."""
    shape = (1, size) if target in ("batched", "fixed", "chain") else (size,)
    return {
        "model_name": entry,
        "inputs": infer_inputs({"X": np.zeros(shape, np.uint8)}),
        "outputs": None if entry == "ensemble" else [grpc.InferRequestedOutput("Y")],
        "parameters": {"models": target, **parameters},
    }


def sender(client: Any, entry: str, *targets: str, size: int = 16) -> Send:
    """Chooses the targets in turn."""
    requests = [request_for(entry, target, size) for target in targets]
    return lambda number: client.infer(**requests[number % len(requests)])


def in_flight(client: Any, requests: Iterable[dict[str, Any]], at_once: int) -> None:
    """Send the next request as soon as one is answered."""
    room, errors = threading.Semaphore(at_once), []

    def answered(result: object, error: Exception | None) -> None:
        errors.append(error)
        room.release()

    for request in requests:
        room.acquire()
        client.async_infer(callback=answered, **request)
    for _ in range(at_once):
        room.acquire()
    if error := next(filter(None, errors), None):
        raise error


def _cpu_a_request(
    client: Any, server: psutil.Process, request: dict[str, Any], count: int
) -> float:
    """In microseconds, over all of the server's processes, with many requests in flight."""
    processes = [server, *server.children()]

    def used() -> float:
        return sum(sum(process.cpu_times()[:2]) for process in processes)

    before = used()
    in_flight(client, repeat(request, count), _IN_FLIGHT)
    return 1e6 * (used() - before) / count


def _contests(
    client: Any, server: psutil.Process
) -> Mapping[str, Mapping[str, Callable[[], float]]]:
    """The first of each is the peer."""

    def throughput(entry: str, count: int) -> Callable[[], float]:
        return lambda: closed_loop(sender(client, entry, *_WORK), count, 8).rate

    def latency(entry: str, target: str, size: int, count: int) -> Callable[[], float]:
        send = sender(client, entry, target, size=size)
        return lambda: 1000 * median(closed_loop(send, count, 1).latencies)

    def beside_slow(entry: str) -> Callable[[], float]:
        def measure() -> float:
            with _saturated(sender(client, entry, "slow")):
                traffic = open_loop(sender(client, entry, "echo"), 200, 50)
            return 1000 * float(np.percentile(traffic.latencies, 99))

        return measure

    def cpu(entry: str, target: str = "batched", size: int = 16) -> Callable[[], float]:
        return partial(_cpu_a_request, client, server, request_for(entry, target, size), 4000)

    def filling(entry: str) -> Callable[[], float]:
        def measure() -> float:
            send = partial(in_flight, client, at_once=2 * _IN_FLIGHT)
            # For a model's first second, a router keeps a third of its threads for other models.
            send(repeat(request_for(entry, "fixed"), 640))
            began = time.perf_counter()
            send(repeat(request_for(entry, "fixed"), 2560))
            return 2560 / (time.perf_counter() - began)

        return measure

    paths = {"textbook": "textbook", "direct": "echo", "bare": "bare", _OURS: _OURS}
    batching = {
        "textbook": "batching_textbook",
        "direct": "batched",
        "router, merging": _MERGING,
        "router, not merging": _UNMERGED,
    }
    return {
        "one of four models: requests/s": {
            "ensemble": throughput("ensemble", 40),
            _OURS: throughput(_OURS, 160),
        },
        "fast beside slow: p99 ms": {name: beside_slow(name) for name in ("textbook", _OURS)},
        f"{_IN_FLIGHT} in flight: CPU µs a request": {
            name: cpu(entry) for name, entry in batching.items()
        },
        "the same with 64 kB: CPU µs a request": {
            name: cpu(batching[name], size=1 << 16) for name in ("textbook", "router, not merging")
        },
        "a chain: CPU µs a request": {"one model": cpu(_UNMERGED), "two": cpu(_UNMERGED, "chain")},
        "128 callers, 100 ms a batch of 64: requests/s": {
            "direct": filling("fixed"),
            "router, not merging": filling(_UNMERGED),
        },
        "alone, to a model that batches: p50 ms": {
            name: latency(entry, "batched", 16, 500) for name, entry in batching.items()
        },
        "alone, 16 bytes: p50 ms": {
            name: latency(entry, "echo", 16, 500) for name, entry in paths.items()
        },
        "alone, 4 MB: p50 ms": {
            name: latency(entry, "echo", 4 << 20, 40) for name, entry in paths.items()
        },
    }


@contextmanager
def _saturated(send: Send) -> Iterator[None]:
    """Two callers, so that one is always waiting."""
    done = threading.Event()

    def call() -> None:
        while not done.is_set():
            send(0)

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call) for _ in range(2)]
        try:
            yield
        finally:
            done.set()
    for caller in callers:
        caller.result()
