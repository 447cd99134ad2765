"""`scripts/bench routing`: the router against an ensemble, a textbook router and no router."""

import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Annotated, Any

import numpy as np
import tritonclient.grpc as grpc
import typer
from rich.progress import track

from benchmarks.measure import print_table, spread
from router_bls.cli.common import stderr
from router_bls.cli.new import new
from router_bls.client.requests import infer_inputs
from router_bls.launcher.server import running
from router_bls.launcher.settings import Ports, Settings
from router_bls.tools.tuning.traffic import Send, closed_loop, open_loop
from router_bls.triton.repository import CONFIG, Repository

_WORK = [f"work{number}" for number in range(4)]
_INPUT = 'input { name: "X" data_type: TYPE_UINT8 dims: -1 }\n'
_OUTPUT = 'output {{ name: "{}" data_type: TYPE_UINT8 dims: -1 }}\n'
_OURS = "router"


def routing(rounds: Annotated[int, typer.Option(min=1, help="Repeats of each.")] = 5) -> None:
    """Measure what routing saves, what it costs, and whether a slow model holds up a fast one."""
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(toy_repository(Path(scratch)), Ports.free(), Path(scratch))
        url = settings.address(settings.ports.grpc)
        with running(settings), grpc.InferenceServerClient(url) as client:
            figures: dict[tuple[str, str], list[float]] = defaultdict(list)
            for _ in track(range(rounds), "Measuring", console=stderr, auto_refresh=False):
                for work, contenders in _contests(client).items():
                    for name, measure in contenders.items():
                        figures[work, name].append(measure())
    rows = [
        {
            "work": work,
            "through": name,
            "figure (min-max)": spread(values, 2),
            # Round by round, since a machine's speed drifts between them.
            "ours / this": spread(np.divide(figures[work, _OURS], values).tolist(), 3),
        }
        for (work, name), values in figures.items()
    ]
    print_table(f"{rounds} rounds", rows)


def toy_repository(folder: Path) -> Repository:
    targets = ["echo", "slow", *_WORK]
    for model, source in {
        **dict.fromkeys(targets, "echo"),
        "textbook": "textbook",
        "bare": "bare",
    }.items():
        (folder / model / "1").mkdir(parents=True)
        shutil.copy(
            Path(__file__).parent / "models" / f"{source}.py", folder / model / "1/model.py"
        )
        (folder / model / CONFIG).write_text(f'backend: "python"\n{_INPUT}{_OUTPUT.format("Y")}')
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
    with redirect_stdout(None):
        new(_OURS, folder, ",".join(targets))
    return Repository(folder)


def sender(client: Any, entry: str, *targets: str, size: int = 16) -> Send:
    """Chooses the targets in turn, and asks every router for the same output."""
    inputs = infer_inputs({"X": np.zeros(size, np.uint8)})
    outputs = None if entry == "ensemble" else [grpc.InferRequestedOutput("Y")]
    return lambda number: client.infer(
        entry, inputs, outputs=outputs, parameters={"models": targets[number % len(targets)]}
    )


def _contests(client: Any) -> Mapping[str, Mapping[str, Callable[[], float]]]:
    def throughput(entry: str, count: int) -> Callable[[], float]:
        return lambda: closed_loop(sender(client, entry, *_WORK), count, 8).rate

    def latency(entry: str, size: int, count: int) -> Callable[[], float]:
        send = sender(client, entry, "echo", size=size)
        return lambda: 1000 * median(closed_loop(send, count, 1).latencies)

    def beside_slow(entry: str) -> Callable[[], float]:
        def measure() -> float:
            with _saturated(sender(client, entry, "slow")):
                traffic = open_loop(sender(client, entry, "echo"), 200, 50)
            return 1000 * float(np.percentile(traffic.latencies, 99))

        return measure

    paths = {"direct": "echo", "textbook": "textbook", "bare": "bare", _OURS: _OURS}
    return {
        "one of four models: requests/s": {
            "ensemble": throughput("ensemble", 40),
            _OURS: throughput(_OURS, 160),
        },
        "fast beside slow: p99 ms": {name: beside_slow(name) for name in ("textbook", _OURS)},
        "16 bytes: p50 ms": {name: latency(entry, 16, 500) for name, entry in paths.items()},
        "4 MB: p50 ms": {name: latency(entry, 4 << 20, 40) for name, entry in paths.items()},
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
