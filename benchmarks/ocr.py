"""`scripts/bench ocr`: pages a second, latency, memory and F1, beside the peers."""

import re
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import Annotated

import numpy as np
import typer
from rich import box
from rich.console import Console
from rich.progress import track
from rich.table import Table

from benchmarks.contenders import memory_samples, ours, peer
from benchmarks.labelled import LabelledPage, f1_by_group, labelled_pages
from benchmarks.load import Round
from benchmarks.peer import PEERS
from router_bls.cli.common import WeightsOption, ready_weights, stderr
from router_bls.client import Client
from router_bls.cores import usable_cores
from router_bls.launcher.server import Ports, Settings, running
from router_bls.repository import Repository

_BASELINE = "RapidOCR"
_CLIENTS = (1, 2)


@dataclass
class Record:
    rounds: list[Round] = field(default_factory=list)
    peak_bytes: int = 0

    @property
    def rates(self) -> list[float]:
        return [len(each["pages"]) / each["seconds"] for each in self.rounds]


def ocr(
    folder: Annotated[Path, typer.Argument(help="Labelled pages: see docs/performance.md.")],
    weights: WeightsOption = None,
    models: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Also measure this choice. Repeatable.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Passes over the pages.")] = 3,
) -> None:
    """Read labelled pages with our server and with the peers, taking turns."""
    pages = labelled_pages(folder)
    files = [str(page.file) for page in pages]
    repository = Repository.bundled()
    settings = Settings(repository, Ports.free(), ready_weights(repository, weights))
    records: dict[tuple[str, int], Record] = defaultdict(Record)
    with ExitStack() as stack:
        peers = [stack.enter_context(peer(name)) for name in PEERS]
        server = stack.enter_context(running(settings))
        client = stack.enter_context(Client(settings.address(settings.ports.grpc)))
        choices = [None, *(models or ())]
        contenders = [*(ours(client, server.process.pid, choice) for choice in choices), *peers]
        for contender in contenders:
            contender.run(files[:2], 1)
        turns = list(product(range(rounds), contenders, _CLIENTS))
        for _, contender, clients in track(turns, "Measuring", console=stderr, auto_refresh=False):
            record = records[contender.name, clients]
            with memory_samples(contender.pid) as samples:
                record.rounds.append(contender.run(files, clients))
            record.peak_bytes = max(record.peak_bytes, *samples)
    print(f"{_processor()}; {len(pages)} pages, {rounds} rounds")
    Console(width=200, markup=False).print(_table(records, pages))


def _table(records: dict[tuple[str, int], Record], pages: list[LabelledPage]) -> Table:
    groups = dict.fromkeys(page.group for page in pages)
    table = Table(
        *("engine", "clients", "pages/s (min-max)", f"x {_BASELINE}", "p50 ms", "p95 ms"),
        *("peak MB", *(f"F1 {group}" for group in groups), "mean F1"),
        box=box.MARKDOWN,
    )
    baseline = max(median(records[_BASELINE, clients].rates) for clients in _CLIENTS)
    for (name, clients), record in records.items():
        rates = record.rates
        latencies = [latency for each in record.rounds for latency in each["latencies"]]
        scores = list(f1_by_group(pages, record.rounds[0]["pages"]).values())
        table.add_row(
            name,
            str(clients),
            f"{median(rates):.2f} ({min(rates):.2f}-{max(rates):.2f})",
            f"{median(rates) / baseline:.2f}",
            *(f"{1000 * seconds:.0f}" for seconds in np.percentile(latencies, [50, 95])),
            f"{record.peak_bytes / 1e6:.0f}",
            *(f"{score:.2f}" for score in [*scores, mean(scores)]),
        )
    return table


def _processor() -> str:
    info = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", info)
    features = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in info]
    return f"{name[1] if name else 'CPU'} ({', '.join(features)}), {usable_cores()} cores"
