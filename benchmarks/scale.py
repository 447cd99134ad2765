"""`scripts/bench scale`: the first request, a cached one, and ten times the work."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Annotated

import psutil
import typer
import yaml
from rich.progress import track

from benchmarks.measure import memory_samples, ocr_server, print_table, spread
from benchmarks.pages import numbered, page
from router_bls.cli.common import WeightsOption, stderr
from router_bls.client import Client
from router_bls.protocol.errors import BadInput
from router_bls.tools.tuning.traffic import closed_loop
from router_bls.triton.repository import Repository

_USUAL = "30 lines, 2 clients, 20 routes"


def scale(
    weights: WeightsOption = None,
    rounds: Annotated[int, typer.Option(min=1, help="Repeats of each load.")] = 3,
) -> None:
    """Compare the OCR server with itself: cold and warm, cached, and under ten times the work."""
    usual, long = page(*numbered(30)), page(*numbered(300))
    with tempfile.TemporaryDirectory() as scratch:
        routes = Path(scratch, "routes.yaml")
        routes.write_text(_routes(20))
        with ocr_server(weights, routes) as (server, client):
            _first_and_later(client, usual)
            family = [psutil.Process(server.process.pid)]
            family += family[0].children()
            loads = {  # a page, how many of it, clients, routes
                _USUAL: (usual, 10, 2, 20),
                "300 lines": (long, 2, 2, 20),
                "20 clients": (usual, 20, 20, 20),
                "200 routes": (usual, 10, 2, 200),
            }
            costs, peaks = defaultdict(list), dict.fromkeys(loads, 0)
            turns = [load for load in loads for _ in range(rounds)]  # memory does not shrink back
            for load in track(turns, "Measuring", console=stderr, auto_refresh=False):
                data, count, clients, names = loads[load]
                _switch(client, routes, names)
                with memory_samples(family) as samples:
                    traffic = closed_loop(_reader(client, data), count, clients)
                costs[load].append(1000 / traffic.rate)
                peaks[load] = max(peaks[load], *samples)
    rows = [
        {
            "load": load,
            "ms a page (min-max)": spread(costs[load], 0),
            "x time": f"{median(costs[load]) / median(costs[_USUAL]):.2f}",
            "peak MB": f"{peak / 1e6:.0f}",
            "x memory": f"{peak / peaks[_USUAL]:.2f}",
        }
        for load, peak in peaks.items()
    ]
    print_table(f"{rounds} rounds", rows)


def _first_and_later(client: Client, data: bytes) -> None:
    first, *steady = closed_loop(_reader(client, data), 8, 1).latencies
    cached = closed_loop(lambda _: client.ocr(data), 8, 1).latencies[1:]
    timings = {"first after the start": [first], "steady": steady, "from the cache": cached}
    rows = [
        {
            "request": name,
            "ms (min-max)": spread([1000 * each for each in seconds], 0),
            "x steady": f"{median(seconds) / median(steady):.2f}",
        }
        for name, seconds in timings.items()
    ]
    print_table("one client, a page of 30 lines", rows)
    print()


def _reader(client: Client, data: bytes) -> Callable[[int], object]:
    return lambda _: client.ocr(data, cache=False)


def _routes(count: int) -> str:
    shipped = Repository.bundled().routes_file("ocr_router").read_text()
    numbers = range(len(yaml.safe_load(shipped)["routes"]) + 1, count)
    more = (f"  r{n}: {{cascade: [ocr_fast, ocr_zh], below: 0.9}}\n" for n in numbers)
    return f"{shipped}{''.join(more)}  last_of_{count}: {{model: ocr_fast}}\n"


def _switch(client: Client, routes: Path, count: int) -> None:
    routes.write_text(_routes(count))
    while True:
        try:
            client.ocr(page(""), models=f"last_of_{count}")
        except BadInput:
            time.sleep(0.2)
        else:
            return
